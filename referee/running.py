"""Runs one study: adds storage and connected parties to the engine. Its dealer says who speaks, and for how long.

Nothing changes in memory before it is on disk. A round is stored before it is issued, and replies, tickets and
reports before they are acknowledged. A one-round study starts at once; an interactive one deals its tickets first.
"""

import asyncio
import json
import logging
from dataclasses import asdict, replace
from functools import partial
from sqlite3 import Connection

from fewbits.proto import fewbits_pb2 as wire
from fewbits.proto.prompts import encode_chosen, encode_prompt, page_of, pages
from fewbits.proto.results import encode_result
from fewbits.protocols.base.errors import InputError, MalformedError, ProtocolError, StudyError
from fewbits.protocols.base.models import interactive
from fewbits.protocols.result import ResultData
from fewbits.referee import store
from fewbits.referee.board import Board
from fewbits.referee.dealer import NO_ROUNDS, Dealer
from fewbits.referee.engine import Engine, LateError, RepeatedError
from fewbits.referee.offer import Offer
from fewbits.referee.packets.answers import Answers
from fewbits.referee.packets.devices import Devices
from fewbits.referee.packets.draw import Draw
from fewbits.referee.packets.intake import Intake
from fewbits.referee.store import Grant
from fewbits.referee.timed_dealer import TimedDealer
from fewbits.referee.traffic import StudyTraffic
from fewbits.referee.transcript import CheckedReport, check_replayed, check_report, recorded
from fewbits.runtime.clock import Clock
from fewbits.runtime.database import Database

log = logging.getLogger(__name__)


class RunningStudy:
    def __init__(
        self,
        database: Database,
        record: store.Record,
        engine: Engine,
        clock: Clock,
        devices: Devices,
        use_deadline: bool = True,
    ) -> None:
        """Without `use_deadline`, each round waits for all of its speakers."""
        self.record, self.number, self.id = record, record.number, record.id
        self.engine, self.offer = engine, Offer(record, engine)
        deadline = engine.study.deadline if use_deadline else None
        self.intake = Intake(record, engine, self.offer.duty, devices, Draw(record.seed, deadline, clock))
        self.dealer = (
            Dealer(database, record, engine, self.intake, deadline)
            if record.until is None
            else TimedDealer(database, record, engine, self.intake, clock)
        )
        self.told_to_upgrade: set[int] = set()
        self.traffic = StudyTraffic(record.number, whole=not record.enrolled)
        self.open_round: bytes | None = None
        """The open round's prompt as a serialised Down, or None between rounds."""
        self._database, self._clock, self._board = database, clock, Board(database, record)
        self._heard_out = False

    @property
    def takes_packets(self) -> bool:
        """From the start, since a card does not wait for its round to be stored."""
        return not self._heard_out and self.dealer.closes < NO_ROUNDS and self.dealer.seconds_left() != 0

    async def resume(self) -> None:
        """Bring a new engine to where the transcript ends. The last stored round stays open."""
        engine, study, transact = self.engine, self.number, self._database.transact
        self.dealer.tickets.add(await transact(partial(store.grants, study=study)))
        for number in range(1, await transact(partial(store.rounds, study=study)) + 1):
            if number > 1:
                engine.advance()
            check_replayed(engine, await transact(partial(store.prompt, study=study, round_number=number)))
            self.dealer.begin_round()
            for party, page, report in await transact(partial(store.reports, study=study, round_number=number)):
                self._accept(party, report.page, check_report(engine, page, report))
        await transact(self.intake.load)
        await self.dealer.resume()

    async def run(self) -> ResultData | StudyError:
        """Play the study to its end, and store that."""
        outcome: ResultData | StudyError
        engine, dealer = self.engine, self.dealer
        try:
            await dealer.enrol_devices()
            while engine.answer is None:
                await self._play_round()
            ended = self._ending()
            outcome = engine.result(self.record.opened, ended, await self.traffic.close())
            outcome = (turnout := replace(dealer.turnout, undrawn=dealer.undrawn())).added_to(outcome, engine.study)
            stored, error = await asyncio.to_thread(encode_result, outcome), None
        except Exception as failure:
            expected = isinstance(failure, StudyError | InputError | ProtocolError)
            if engine.messages_heard or not self.record.survey:  # A period with no answer is no fault.
                log.error("study %s failed: %s", self.id, failure, exc_info=not expected)
            stored, error = None, str(failure) if expected else f"the protocol raised {failure!r}"
            ended, turnout = self._ending(), dealer.turnout
            if not engine.messages_heard and (turnout.response.asked or turnout.no_column):
                error = f"{error}; {turnout}"
            outcome = StudyError(error)
            outcome.__cause__ = failure
        self.open_round, dealer.closes = None, NO_ROUNDS
        counts = json.dumps(asdict(turnout))

        def end(db: Connection) -> None:
            self.intake.end(db)
            store.end_study(db, self.number, ended, stored, error, counts)

        await store.insist(self._database, end)
        return outcome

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

    def has_heard(self, grant: Grant) -> bool:
        """Whether the open round has all of the grant's reports, and would count no other."""
        try:
            self.engine.check_turn(self.engine.prompt.round, page_of(grant.tickets, pages(grant.tickets) - 1))
        except (RepeatedError, LateError):  # Pages are sent in order, so the last tells.
            return True
        return False

    async def board(self, party: int, read: wire.Read) -> wire.Board:
        may_read = self.engine.protocol.model == "blackboard" and self.dealer.tickets.of(party)
        return await self._board.page(read) if may_read and 0 < read.round < self.engine.prompt.round else wire.Board()

    async def take(self, party: int, report: wire.Report) -> bool:
        """Store a report. False means that it came too late, and that no earlier copy of it is on disk."""
        try:
            if self.open_round is None:
                raise LateError
            checked = check_report(self.engine, self.dealer.tickets.page(party, report.page), report)
        except RepeatedError:
            return True
        except LateError:
            return await self._database.transact(lambda db: store.has_report(db, self.number, party, report))
        except MalformedError:
            # An interactive round could end on this, and leave no time to put it right.
            if not interactive(self.engine.protocol.model):
                self.dealer.give_up(party, report.page)
            raise
        self.dealer.renew_deadline()  # Before storing, so that a failing disk does not bring the deadline on.
        await self._database.transact(
            lambda db: store.add_report(db, self.number, party, report, len(checked.batch.symbols)),
            lambda new: self._accept(party, report.page, checked) if new else None,
        )
        return True

    def accept_packets(self, answers: Answers) -> None:
        """They are on disk."""
        self.intake.accept(answers)
        if self.record.until is None:
            self.dealer.look_at_clock()

    def _accept(self, party: int, page: int, checked: CheckedReport) -> None:
        self.engine.accept(checked.batch)
        self.dealer.hear(party, page, checked)

    def _ending(self) -> float:
        """A timed study ends at its time, however much later the referee gets to it."""
        return max(self.record.opened, min(self._clock(), self.record.until or float("inf")))

    async def _play_round(self) -> None:
        engine, dealer = self.engine, self.dealer
        await store.insist(self._database, partial(store.add_round, study=self.number, prompt=recorded(engine.prompt)))
        if dealer.closes < NO_ROUNDS:
            if dealer.attendance.round < engine.prompt.round:
                dealer.begin_round()
            self.open_round = wire.Down(study=self.number, prompt=encode_prompt(engine.prompt)).SerializeToString()
            await dealer.play_round()
            self.open_round, self._heard_out = None, True
            await self._database.flush()
        log.debug("study %s: round %d ended, at %d reports", self.id, engine.prompt.round, engine.messages_heard)
        await asyncio.to_thread(engine.advance)
