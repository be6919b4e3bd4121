"""A compose cluster with a name of its own, removed with its volumes when the tests end."""

import json
import os
import secrets
import shutil
import subprocess
import time

import pytest
from support.broker import needs

PATIENCE = 240  # Only a hang should use this up.


def run(*command, **options):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


class Cluster:
    replicas, fleet_size = 2, 500
    users = 2 * (replicas + fleet_size)

    def __init__(self, root, image):
        name = f"fewbits-test-{secrets.token_hex(4)}"
        self.network, self._compose = f"{name}_default", root / "deploy" / "compose"
        settings = {"COMPOSE_PROJECT_NAME": name, "FEWBITS_IMAGE": image, "FLEET_SIZE": str(self.fleet_size)}
        self._environment = os.environ | settings

    def compose(self, *arguments):
        return run(self._compose, *arguments, env=self._environment)

    def docker(self, *arguments):
        return run("docker", *arguments)

    def start(self):
        self.compose("up", "--detach", *(f"--scale={link}-device={self.replicas}" for link in ("grpc", "mqtt")))
        [self.referee] = self.containers("referee")
        self.grpc_devices, self.mqtt_devices = self.containers("grpc-device"), self.containers("mqtt-device")
        self.devices = self.grpc_devices + self.mqtt_devices
        self.packet_devices = self.containers("udp-device", "http-device")
        self.parties = self.devices + self.containers("grpc-fleet", "mqtt-fleet")

    def containers(self, *services):
        return self.compose("ps", "--quiet", *services).split()

    def analyst(self, *arguments):
        return self.compose("run", "--rm", "-T", "analyst", *arguments)

    def ledger(self, party):
        return json.loads(self.docker("exec", party, "fewbits", "ledger", "--state", "/state", "--json"))

    def reaches(self, kind="study", met=None, **wanted):
        """Wait for the study or survey to have this status, or one that `met` accepts. The referee may be starting."""
        ask = ["docker", "exec", self.referee, "fewbits", kind, "status", "--json", "--referee=/state/analyst.toml"]
        met, end = met or (lambda status: wanted.items() <= status.items()), time.monotonic() + PATIENCE
        while True:
            said = subprocess.run(ask, capture_output=True, text=True)
            if said.returncode == 0 and met(status := json.loads(said.stdout)):
                return status
            assert time.monotonic() < end, f"waited for {wanted}, and last heard: {said.stdout}{said.stderr}"
            time.sleep(1)


@pytest.fixture(scope="session")
def cluster(pytestconfig):
    engine = shutil.which("docker") and subprocess.run(["docker", "info"], capture_output=True).returncode == 0
    needs(engine, "there is no Docker engine")
    advice = "the container tests need a fresh image; run `make test-cluster`, with OFFLINE=1 if need be"
    image = needs(os.environ.get("FEWBITS_TEST_IMAGE"), advice)
    cluster = Cluster(pytestconfig.rootpath, image)
    try:
        cluster.start()
        yield cluster
    finally:
        try:
            print(cluster.compose("logs", "--no-color", "--tail=30"))  # Shown only with a failure.
        finally:
            cluster.compose("down", "--volumes", "--timeout=2")
