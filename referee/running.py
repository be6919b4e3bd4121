"""Runs one study: adds deadlines, storage and connected parties to the engine.

Nothing changes in memory before it is on disk. A round is stored before it is issued, and replies, tickets and
reports before they are acknowledged. A one-round study starts at once; an interactive one deals its tickets first.

Tickets are dealt only for the answers that the study lacks, so no device pays for an answer that is thrown away. A
speaker that is marked absent, or stays silent past the deadline, is replaced by a further draw. Not so on a blackboard,
where a protocol follows each ticket from round to round.
"""

import asyncio
import json
import logging
import time
import typing
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from sqlite3 import Connection

from fewbits.proto import fewbits_pb2 as wire
from fewbits.proto.packing import encode_array
from fewbits.proto.prompts import encode_chosen, encode_prompt, page_of, pages
from fewbits.proto.results import encode_result
from fewbits.protocols.base.errors import InputError, MalformedError, ProtocolError, StudyError
from fewbits.protocols.base.models import interactive
from fewbits.protocols.base.roles import MAX_TICKETS
from fewbits.protocols.result import ResultData
from fewbits.referee import store
from fewbits.referee.admission import AdmittedParty
from fewbits.referee.engine import Engine, LateError, RepeatedError
from fewbits.referee.offer import Offer
from fewbits.referee.roll import QUIET_SECONDS, Roll
from fewbits.referee.store import Grant, Reply
from fewbits.referee.traffic import StudyTraffic
from fewbits.referee.transcript import CheckedReport, StoredRound, check_replayed, check_report, read_round, recorded
from fewbits.referee.turnout import Attendance, Turnout
from fewbits.runtime.database import Database, StorageError
from fewbits.runtime.grpc_settings import backoff

BOARD_PAGE = 1 << 17
NO_ENROLMENT, NO_ROUNDS = 1, 2
_LOG_SECONDS = 5.0

log = logging.getLogger(__name__)


class SessionHandle(typing.Protocol):
    """What a study and the referee use of a `Session`, whose module imports both of them."""

    party: AdmittedParty

    def notify(self, study: int) -> None: ...

    def dismiss(self, reason: Exception) -> None: ...


class RunningStudy:
    def __init__(self, database: Database, record: store.Record, engine: Engine, deadline: float | None) -> None:
        self.number, self.id, self.engine, self.offer = record.number, record.id, engine, Offer(record, engine)
        self.enrolled = 0
        """How many tickets have been dealt."""
        self.grants: dict[int, list[Grant]] = {}
        self.sessions: dict[int, SessionHandle] = {}
        """By party id, for the parties that are enrolled and connected."""
        self.told_to_upgrade: set[int] = set()
        self.roll = Roll()
        self.traffic = StudyTraffic(record.number, whole=not record.enrolled)
        self.open_round: bytes | None = None
        """The open round's prompt as a serialised Down, or None between rounds."""
        self._database, self._record, self._closes, self._deadline = database, record, record.closes, deadline
        self._attendance = Attendance(engine)
        self._by_ticket: list[Grant] = []
        self._board_cache: tuple[int, asyncio.Future[StoredRound]] | None = None
        self._interactive = interactive(engine.protocol.model)
        self._changed = asyncio.Event()
        self._last_heard = 0.0
        self._logging: asyncio.TimerHandle | None = None

    @property
    def enrolling(self) -> bool:
        return self._interactive and self.enrolled < self.engine.roles.users and not self._closes

    @property
    def turnout(self) -> Turnout:
        return Turnout.of(self._attendance, self.roll)

    def call(self, replies: dict[int, Reply]) -> None:
        """Take the stored replies, and wait to hear from each party that may have a device for the draw."""
        for party, reply in replies.items():
            self._record_reply(party, reply)
        spare = {party: reply.unheard + reply.ready - self.held_by(party) for party, reply in replies.items()}
        self.roll.call({party: devices for party, devices in spare.items() if devices > 0})

    async def resume(self) -> None:
        """Bring a new engine to where the transcript ends. The last stored round stays open."""
        engine, study, transact = self.engine, self.number, self._database.transact
        self._hold(await transact(partial(store.grants, study=study)))
        for number in range(1, await transact(partial(store.rounds, study=study)) + 1):
            if number > 1:
                engine.advance()
            check_replayed(engine, await transact(partial(store.prompt, study=study, round_number=number)))
            self._begin_round()
            for party, page, report in await transact(partial(store.reports, study=study, round_number=number)):
                self._accept(party, report.page, check_report(engine, page, report))
        self.roll.first_come, self.roll.missed = bool(self._record.first_come), self._record.missed
        self.call(await transact(partial(store.replies, study=study)))

    async def run(self) -> ResultData | StudyError:
        """Play the study to its end, and store that."""
        outcome: ResultData | StudyError
        try:
            await self._enrol_devices()
            while self.engine.answer is None:
                await self._play_round()
            outcome = self.engine.result(self._record.opened, time.time(), await self.traffic.close())
            undrawn = sum(max(0, reply.ready - self.held_by(party)) for party, reply in self.roll.replies.items())
            outcome = (turnout := replace(self.turnout, undrawn=undrawn)).added_to(outcome, self.engine.study)
            stored, error = await asyncio.to_thread(encode_result, outcome), None
        except Exception as failure:
            expected = isinstance(failure, StudyError | InputError | ProtocolError)
            log.error("study %s failed: %s", self.id, failure, exc_info=not expected)
            stored, error = None, str(failure) if expected else f"the protocol raised {failure!r}"
            turnout = self.turnout
            if not self.engine.messages_heard and (turnout.response.asked or turnout.no_column):
                error = f"{error}; {turnout}"
            outcome = StudyError(error)
            outcome.__cause__ = failure
        self.open_round, self._closes = None, NO_ROUNDS
        counts = json.dumps(asdict(turnout))
        await self._retry_until_stored(lambda db: store.end_study(db, self.number, stored, error, counts))
        return outcome

    async def close(self) -> None:
        """Start a study that is enrolling with the devices that it has; end any other with the answers it has."""
        step = partial(store.close_study, study=self.number, closes=NO_ENROLMENT if self.enrolling else NO_ROUNDS)
        await self._database.transact(step, self._closed)

    def held_by(self, party: int) -> int:
        return sum(len(grant.tickets) for grant in self.grants.get(party, ()))

    def may_prompt(self, party: int) -> bool:
        """Whether the party may still be asked for an answer that it has not given."""
        if party in self.roll.waiting or (self._interactive and party in self.grants):
            return True
        return any((party, grant.page) in self._attendance.awaited for grant in self.grants.get(party, ()))

    async def enrol(self, session: SessionHandle, reply: Reply) -> None:
        """Take a party's reply to the offer. Its ready devices wait to be drawn, if the study may yet need them."""
        party = session.party
        if not reply.ready or reply != Reply(ready=reply.ready) or self.roll.replies.get(party.id, reply) != reply:
            step = partial(store.set_replies, study=self.number, replies={party.id: reply})
            await self._database.transact(step, lambda _: self._record_reply(party.id, reply))
        if reply.ready < party.devices:
            self._log_soon()
        if reply.ready:
            self.sessions[party.id] = session
        else:
            self.sessions.pop(party.id, None)
        self._wait(party, reply.ready - self.held_by(party.id))
        self._changed.set()

    def leave(self, party: int) -> None:
        self.sessions.pop(party, None)
        if not self.roll.exhausted:
            self._changed.set()
        self.roll.set_waiting(party, 0)

    async def deal(self, drawn: dict[int, int]) -> None:
        """Give each of these parties so many of the next tickets."""
        replacing = self.engine.prompt.round if self._interactive and self.open_round else 0
        new, first = [], self.enrolled
        for party, count in drawn.items():
            last = self.grants[party][-1] if party in self.grants else None
            peer = self.sessions[party].party if party in self.sessions else None
            at_random = peer is not None and peer.devices > 1 and peer.version > 1
            page = last.page + pages(last.tickets) if last else 0
            new.append(Grant(party, page, range(first, first + count), replacing, at_random))
            first += count
        first_come, missed = self.roll.first_come, self.roll.missed
        await self._retry_until_stored(lambda db: store.add_grants(db, self.number, new, first_come, missed))
        self._hold(new)
        if replacing:
            self.engine.add_speakers(range(new[0].tickets.start, first))
        for grant in new:
            if self._attendance.round:
                self._attendance.expect(grant)
            if session := self.sessions.get(grant.party):
                self._wait(session.party, self.roll.waiting.get(grant.party, 0) - len(grant.tickets))
                session.notify(self.number)
        self._last_heard = time.monotonic()
        self._changed.set()

    def prompt_for(self, grant: Grant) -> bytes | None:
        if self.open_round is None or not self.engine.speaker_indices(grant.tickets):
            return None
        if grant.round:  # The round's positions do not reach a replacement, so it hears a prompt for everyone.
            down = wire.Down.FromString(self.open_round)
            down.prompt.ClearField("speakers")
            down.prompt.page = grant.page
            return down.SerializeToString()
        chosen = encode_chosen(self.engine.prompt, grant.tickets)
        if chosen is None and not grant.page:
            return self.open_round
        # Serialised protobuf messages merge when they are joined.
        return self.open_round + wire.Down(prompt=wire.Prompt(chosen=chosen, page=grant.page)).SerializeToString()

    async def board(self, party: int, read: wire.Read) -> wire.Board:
        engine = self.engine
        may_read = engine.protocol.model == "blackboard" and party in self.grants
        if not (may_read and 0 < read.round < engine.prompt.round):
            return wire.Board()
        # Readers mostly want the same round at once.
        if self._board_cache is None or self._board_cache[0] != read.round:
            self._board_cache = read.round, asyncio.ensure_future(read_round(self._database, self._record, read.round))
        try:
            stored = await asyncio.shield(self._board_cache[1])
        except StorageError:
            self._board_cache = None
            raise
        page = slice(read.offset, read.offset + BOARD_PAGE)
        tickets, symbols = encode_array(stored.tickets[page]), encode_array(stored.symbols[page])
        return wire.Board(tickets=tickets, symbols=symbols, more=page.stop < len(stored.tickets))

    async def take(self, party: int, report: wire.Report) -> bool:
        """Store a report. False means that it came too late, and that no earlier copy of it is on disk."""
        grants, page = self.grants.get(party), range(0)
        if grants:
            grant = grants[bisect_right(grants, report.page, key=lambda grant: grant.page) - 1]
            page = page_of(grant.tickets, report.page - grant.page)
        try:
            if self.open_round is None:
                raise LateError
            checked = check_report(self.engine, page, report)
        except RepeatedError:
            return True
        except LateError:
            return await self._database.transact(lambda db: store.has_report(db, self.number, party, report))
        except MalformedError:
            if not self._interactive:  # An interactive round could end on this, and leave no time to put it right.
                self._attendance.give_up(party, report.page)
                self._changed.set()
            raise
        self._last_heard = time.monotonic()  # Before storing, so that a failing disk does not bring the deadline on.
        await self._database.transact(
            lambda db: store.add_report(db, self.number, party, report, len(checked.batch.symbols)),
            lambda new: self._accept(party, report.page, checked) if new else None,
        )
        return True

    def _accept(self, party: int, page: int, checked: CheckedReport) -> None:
        self.engine.accept(checked.batch)
        self._attendance.hear(party, page, *checked)
        if some_absent := len(checked.batch.symbols) < len(checked.batch.indices):
            self._log_soon()
        if some_absent or not self._attendance.awaited:
            self._changed.set()

    def _record_reply(self, party: int, reply: Reply) -> None:
        self.roll.record(party, reply)
        self._attendance.set_withdrawn(party, [] if reply.ready or reply.unheard else self.grants.get(party, []))

    def _closed(self, closes: int) -> None:
        self._closes = max(self._closes, closes)
        self._changed.set()

    def _hold(self, grants: list[Grant]) -> None:
        self._by_ticket += grants
        for grant in grants:
            self.grants.setdefault(grant.party, []).append(grant)
            self.enrolled = grant.tickets.stop

    @property
    def _drawing(self) -> bool:
        """Whether a device with no ticket may yet get one."""
        return self.enrolling or not (self._closes or self.engine.protocol.model == "blackboard")

    def _wait(self, party: AdmittedParty, devices: int) -> None:
        takes_more = party.id not in self.grants or (party.version > 1 and self.grants[party.id][0].at_random)
        self.roll.set_waiting(party.id, devices if takes_more and self._drawing else 0)

    async def _enrol_devices(self) -> None:
        await self._draw_until(lambda: not self.enrolling)
        if self._closes == NO_ENROLMENT:  # Devices may have been waiting for a slow party's reply.
            self.roll.stop_waiting()
            if drawn := self.roll.draw(self.engine.roles.users - self.enrolled):
                await self.deal(drawn)
        for party in () if self._drawing else list(self.roll.waiting):
            self.roll.set_waiting(party, 0)
            self.sessions[party].notify(self.number)

    async def _play_round(self) -> None:
        engine = self.engine
        await self._retry_until_stored(partial(store.add_round, study=self.number, prompt=recorded(engine.prompt)))
        if self._closes < NO_ROUNDS:
            if self._attendance.round < engine.prompt.round:
                self._begin_round()
            self.open_round = wire.Down(study=self.number, prompt=encode_prompt(engine.prompt)).SerializeToString()
            for party, _ in self._attendance.awaited:
                if session := self.sessions.get(party):
                    session.notify(self.number)
            self._last_heard = time.monotonic()
            await self._draw_until(self._round_is_over)
            self.open_round = None
            await self._database.flush()
        log.debug("study %s: round %d ended, at %d reports", self.id, engine.prompt.round, engine.messages_heard)
        await asyncio.to_thread(engine.advance)

    def _begin_round(self) -> None:
        """Await each grant that has a speaker, without visiting those that have none."""
        engine, grants, expect = self.engine, self._by_ticket, self._attendance.expect
        self._attendance.begin_round()
        if self._interactive:  # There are replacements already only where a stored round is played again.
            for grant in grants[bisect_right(grants, engine.roles.users, key=_stop) :]:
                if grant.round == engine.prompt.round:
                    engine.add_speakers(grant.tickets)
        if engine.prompt.everyone:
            for grant in grants:
                expect(grant)
            return
        speakers, place = engine.speakers(range(self.enrolled)), 0
        while place < len(speakers):
            expect(grant := grants[bisect_right(grants, int(speakers[place]), key=_stop)])
            place = int(speakers.searchsorted(speakers.dtype.type(grant.tickets.stop)))

    def _round_is_over(self) -> bool:
        attendance = self._attendance
        if self._closes == NO_ROUNDS or attendance.awaited:
            return self._closes == NO_ROUNDS
        if attendance.short <= 0 or not self._drawing:
            return True
        # A one-round study stays open for latecomers, unless all that it lacks are devices that have no number.
        return self.roll.exhausted and (self._interactive or attendance.short <= attendance.counts()["no_number"])

    async def _draw_until(self, done: Callable[[], bool]) -> None:
        """Deal tickets for the answers that are lacking, and give up on speakers that stay silent."""
        while not done():
            self._changed.clear()
            lacking = self.engine.roles.users - self.enrolled if self.enrolling else self._attendance.short
            if self._drawing and (drawn := self.roll.draw(min(lacking, MAX_TICKETS - self.enrolled))):
                await self.deal(drawn)
            elif (patience := self._patience()) is not None and patience <= 0:
                log.warning("study %s: round %d reached its deadline", self.id, self.engine.prompt.round)
                for party, page in list(self._attendance.awaited):
                    self._attendance.give_up(party, page)
                self._log_soon()
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(filter(None, [patience, self.roll.seconds_left]), default=None)):
                        await self._changed.wait()

    def _patience(self) -> float | None:
        """Seconds until the awaited speakers are given up. Where all have left and others wait, that is sooner."""
        awaited, seconds = self._attendance.awaited, self._deadline
        if seconds is None or not awaited:
            return None
        if self.roll.waiting and not any(party in self.sessions for party, _ in awaited):
            seconds = min(seconds, QUIET_SECONDS)
        return self._last_heard + seconds - time.monotonic()

    def _log_soon(self) -> None:
        """One line stands for all the devices that refuse or fall silent within a few seconds."""

        def write() -> None:
            self._logging = None
            if self._closes < NO_ROUNDS:
                log.info("study %s so far: %s", self.id, self.turnout)

        self._logging = self._logging or asyncio.get_running_loop().call_later(_LOG_SECONDS, write)

    async def _retry_until_stored(self, step: Callable[[Connection], None]) -> None:
        """The study cannot go on without this step."""
        for pause in backoff():
            try:
                return await self._database.transact(step)
            except StorageError as error:
                log.error("study %s waits: %s", self.id, error)
                await asyncio.sleep(pause)
        return None


def _stop(grant: Grant) -> int:
    return grant.tickets.stop
