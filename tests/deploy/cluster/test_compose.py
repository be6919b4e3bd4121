"""The compose file's containers, under faults.

A round takes milliseconds, so a fault aimed by the clock would miss the study. But a private bisection prompts every
device in every round, and so stands still while any one is away. Two devices take turns to be away, which steps the
study to a known place before each fault.
"""

import json
import tomllib
from collections import Counter
from datetime import datetime

import pytest
from support.live import lines_of

import fewbits

pytestmark = pytest.mark.timeout(600)

# The deadline is out of reach, so no round can end without a device that is away.
STUDY = "--task quantile --protocol bisection --column temperature --range 0 63 --epsilon 6 --deadline 3600"
ROUNDS = 6
TIMED_STUDY = "--task mean --column temperature --range 0 40 --epsilon 1 --duration 1h"
VISIT = """
from fewbits.client.lite.fewbits_lite import Device
device = Device("/invite/invite.json", "/state/lite")
assert device.flush(timeout=60) and not device.packets(), device.error
"""


def test_each_device_speaks_once_a_round_through_a_killed_referee_and_a_cut_network(cluster, tmp_path):
    docker, users = cluster.docker, cluster.users
    sleeper, rover = cluster.mqtt_devices[0], cluster.grpc_devices[0]

    def stands_one_short_in(round):
        cluster.reaches(state="running", round=round, reports=round * users - 1)

    docker("kill", sleeper)
    cluster.analyst("study", "open", *STUDY.split(), "--users", str(users))
    cluster.reaches(state="enrolling", enrolled=users - 1)

    docker("kill", rover)
    docker("start", sleeper)
    stands_one_short_in(round=1)

    docker("kill", sleeper)
    docker("start", rover)
    stands_one_short_in(round=2)

    docker("network", "disconnect", cluster.network, rover)
    docker("start", sleeper)
    stands_one_short_in(round=3)

    docker("kill", cluster.referee)
    assert docker("wait", cluster.referee).strip() == "137"
    docker("start", cluster.referee)
    stands_one_short_in(round=3)

    docker("network", "connect", cluster.network, rover)
    cluster.reaches(state="done", reports=ROUNDS * users)
    assert docker("inspect", "--format={{.RestartCount}}", rover).strip() == "0"

    (export := tmp_path / "study.jsonl").write_text(cluster.analyst("study", "export"))
    lines = lines_of(export)
    heard = Counter((line["round"], ticket) for line in lines for ticket in line.get("tickets", ()))
    assert heard == {(round, ticket): 1 for round in range(1, ROUNDS + 1) for ticket in range(users)}
    assert fewbits.replay(export).estimate == lines[-1]["result"]["estimate"]

    # The devices' own accounts agree, including those that were killed: nobody answered or paid twice.
    for party in cluster.parties:
        ledger = cluster.ledger(party)
        [study] = ledger["studies"]
        assert [sent["messages"] for sent in study["rounds"]] == [ledger["devices"]] * ROUNDS
        assert ledger["spent"] == pytest.approx(6, abs=1e-3)


def test_a_survey_goes_on_through_a_killed_referee_and_keeps_to_its_budget(cluster):
    def has_periods(count):
        return cluster.reaches("survey", lambda status: status["periods"] >= count)["periods"]

    cluster.analyst("survey", "open", "/opt/fewbits/survey.toml")
    has_periods(2)
    cluster.docker("kill", cluster.referee)
    cluster.docker("start", cluster.referee)
    has_periods(has_periods(3) + 6)
    cluster.analyst("survey", "close")

    periods = json.loads(cluster.analyst("survey", "result", "--json"))["periods"]
    assert not any(response["refused"] for period in periods for response in period["response"].values())
    (pooled,) = json.loads(cluster.analyst("survey", "result", "--pool", "--json"))["periods"]
    average = pooled["questions"]["average"]
    assert abs(average["estimate"] - 21) < 6 * average["stderr"] + 1  # By chance, under once in a million runs.

    for party in cluster.parties:  # Six periods in a row hold a turn for every device, on either link.
        asked = [study for study in cluster.ledger(party)["studies"] if study["survey"] == "thermometers"]
        assert any(study["rounds"] for study in asked) and not any(study["refusal"] for study in asked)
        if party in cluster.devices:
            times = [datetime.fromisoformat(study["asked"]).timestamp() for study in asked]
            for first in times:  # Dates are in whole seconds.
                assert (
                    sum(each["spent"] for each, at in zip(asked, times, strict=True) if first <= at < first + 20) <= 2
                )


def test_one_study_mixes_all_four_links_and_counts_killed_packet_devices_once(cluster):
    users = cluster.users + len(cluster.packet_devices)
    cluster.analyst("study", "open", *TIMED_STUDY.split(), "--users", str(users))
    cluster.reaches(state="running", reports=users)
    cluster.docker("kill", *cluster.packet_devices)
    cluster.docker("start", *cluster.packet_devices)
    for device in cluster.packet_devices:  # Each visits again, and has nothing left to send.
        cluster.docker("exec", device, "python3", "-c", VISIT)
    cluster.analyst("study", "close")
    result = json.loads(cluster.analyst("study", "result", "--json"))
    assert result["users"] == users and set(result["traffic"]["links"]) == {"grpc", "mqtt", "udp", "http"}


def test_each_replica_has_its_own_volume_and_keeps_its_reading_over_a_restart(cluster):
    def reading(device):
        return cluster.docker("exec", device, "sh", "-c", "until cat /state/readings.csv 2>/dev/null; do sleep 1; done")

    mounts = [json.loads(cluster.docker("inspect", "--format={{json .Mounts}}", party)) for party in cluster.parties]
    states = {mount["Name"] for own in mounts for mount in own if mount["Destination"] == "/state"}
    assert len(states) == len(cluster.parties)

    # Four readings, drawn to 0.01 with a deviation of 4, are all equal less than once in a billion runs.
    before = [reading(device) for device in cluster.devices]
    assert len(set(before)) > 1
    cluster.docker("restart", *cluster.devices)
    assert [reading(device) for device in cluster.devices] == before


def test_devices_hold_only_the_invite_and_are_not_root(cluster):
    def token(holder):
        return tomllib.loads(cluster.docker("exec", cluster.referee, "cat", f"/state/{holder}.toml"))["token"]

    def files_with(container, *texts):
        search = 'grep -rlF "$@" /state /login /invite /analyst /tmp; [ $? -le 1 ]'
        return cluster.docker("exec", container, "sh", "-c", search, "sh", *(f"-e{text}" for text in texts)).split()

    secrets, invite = [token("analyst"), "PRIVATE KEY"], token("invite")
    assert set(files_with(cluster.referee, *secrets)) == {"/state/analyst.toml", "/state/key.pem"}
    secrets.append(cluster.docker("exec", cluster.referee, "cat", "/login/referee-url").strip())
    for party in cluster.parties + cluster.packet_devices:
        assert files_with(party, *secrets) == []
        assert "/invite/invite.toml" in files_with(party, invite)
        assert cluster.docker("exec", party, "id", "-u").strip() != "0"
