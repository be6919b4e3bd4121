"""A study that needs fewer users than there are packet devices: who is asked, and that nobody pays in vain."""

import secrets

from scipy.stats import hypergeom
from support.live import census, counts, until
from support.packet_devices import Sender, provisioned, verdicts

from fewbits.referee.packets.draw import SHOWN_SECONDS


async def visit(hub, devices):
    """Each device in turn asks for its cards, and answers. Those that paid are returned."""
    paid = []
    for device in devices:
        if (fetched := await device.fetch(hub.referee)).cards:
            assert await verdicts(hub.referee, fetched.say(0)) == ["STORED"]
            paid.append(device)
    return paid


async def outcome(hub, study):
    await until(lambda: not hub.referee.studies)
    return await hub.analyst.result(study)


def fair(drawn, devices):
    """As many from the first half as chance gives, at a false-alarm rate of 1e-6. The first to come would fail."""
    low, high = hypergeom.interval(1 - 1e-6, len(devices), len(devices) // 2, len(drawn))
    assert high < len(drawn)
    return low <= sum(device.number < devices[len(devices) // 2].number for device in drawn) <= high


async def test_only_the_drawn_files_hold_the_card_also_over_a_restart(hub):
    study = await hub.analyst.open(census(40))
    devices = await provisioned(hub.referee, 200)
    drawn = [device for device in devices if device.cards]
    assert len(drawn) == 40 and fair(drawn, devices)
    await verdicts(hub.referee, *(device.say(0) for device in drawn[:10]))
    await hub.start()
    assert not any(device.cards for device in await provisioned(hub.referee, 5))
    assert [device for device in devices if (await device.fetch(hub.referee)).cards] == drawn
    assert set(await verdicts(hub.referee, *(device.say(0) for device in drawn[10:]))) == {"STORED"}
    result = await outcome(hub, study)
    assert (result.users, result.response.asked, result.notes) == (40, 40, ())


async def test_devices_that_listen_are_drawn_whatever_the_order_in_which_they_come(hub):
    devices = await provisioned(hub.referee, 200)
    study = await hub.analyst.open(census(40))
    paid = await visit(hub, devices)
    assert len(paid) == (await outcome(hub, study)).users == 40 and fair(paid, devices)


async def test_silent_devices_are_replaced_and_nobody_pays_once_there_are_enough(dated):
    devices = await provisioned(dated.referee, 120)
    study, awake, paid = await dated.analyst.open(census(20)), devices[::4], []
    for _ in range(4):
        paid += await visit(dated, [device for device in awake if device not in paid])
        dated.clock.now += 60
    assert len(paid) == (await outcome(dated, study)).users == 20


async def test_a_place_is_held_between_card_and_packet_and_then_given_up(dated):
    study, packets = await dated.analyst.open(census(1)), dated.referee.packets
    first, second = [Sender(*await packets.enrol(dated.invite.token, secrets.token_hex()), []) for _ in range(2)]
    assert (await first.fetch(dated.referee)).cards and not (await second.fetch(dated.referee)).cards
    dated.clock.now += SHOWN_SECONDS
    assert await visit(dated, [second]) == [second]
    assert "first to arrive" in (await outcome(dated, study)).notes[0]


async def test_connected_devices_take_the_places_of_packet_devices_that_never_come(hub):
    await hub.referee.packets.provision(1_000_000)
    study = await hub.analyst.open(census(5, deadline=0.2))
    await hub.fleet([1] * 9, drain=True).run()
    result = await outcome(hub, study)
    assert counts(result) == [0, 5, 0, 0] and result.response.silent == 0


async def test_packet_devices_and_connected_ones_have_the_same_chance(hub):
    devices = await provisioned(hub.referee, 100)
    hand = hub.hand(100)
    await hand.hear("welcome")
    await hub.analyst.open(census(60))
    tickets, paid = await hand.enrol(), await visit(hub, devices)
    low, high = hypergeom.interval(1 - 1e-6, 200, 100, 60)
    assert len(tickets) + len(paid) == 60 and 0 < low <= len(paid) <= high < 60
