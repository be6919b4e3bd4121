import asyncio

import aiomqtt
from support.carriers import census_devices
from support.live import PATIENCE, counts, until


def old_client(mosquitto):
    return aiomqtt.Client("127.0.0.1", mosquitto.port, protocol=aiomqtt.ProtocolVersion.V311)


async def test_mqtt_3_1_1_publishes_count_beside_a_tunnel_and_a_listener_gets_its_receipt(hub, mosquitto):
    study, (deaf, listening) = await census_devices(hub, 2)
    root = f"fewbits/{hub.carriers.referee}"
    await hub.device(0).run(drain=True)
    async with asyncio.timeout(PATIENCE), old_client(mosquitto) as client:
        await client.subscribe(f"{root}/a/{listening.number}")
        await client.publish(f"{root}/p/{deaf.number}", deaf.say(1).packet, qos=1)
        for payload in b"", b"text", bytes(5000), (sent := listening.say(2)).packet:
            await client.publish(f"{root}/p/{listening.number}", payload)
        assert sent.verdict((await anext(client.messages)).payload) == "STORED"
    await hub.analyst.close(study)
    result = await hub.analyst.result(study)
    assert counts(result) == [1, 1, 1, 0]
    assert hub.referee.carried["mqtt"].downlink_bytes == 2 * (5 + len(f"{root}/a/{deaf.number}") + 15)


async def test_publishes_count_again_after_the_broker_restarts(hub, mosquitto):
    study, (device,) = await census_devices(hub, 1)
    mosquitto.kill()
    await mosquitto.start()
    async with old_client(mosquitto) as client:

        async def stored():
            await client.publish(f"fewbits/{hub.carriers.referee}/p/gateway", device.say(0).packet)
            return (await hub.analyst.status(study)).reports

        await until(stored, 0.1)
