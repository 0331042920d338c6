"""A gate's process lasts only while its session has work."""

import trio

from lockgate.capabilities.policy import Sandbox
from lockgate.kernel.gate import processes
from lockgate.kernel.secrets import Secrets
from lockgate.kernel.supervisor import Supervisor


async def test_an_idle_gate_ends_and_a_busy_one_does_not(monkeypatch):
    monkeypatch.setattr(processes, "IDLE_SECONDS", 0.01)
    async with trio.open_nursery() as nursery:
        supervisor = Supervisor(nursery)
        gates = processes.Gates(supervisor, Secrets(), nursery)
        async with gates.of("busy", Sandbox()) as busy:
            async with gates.of("idle", Sandbox()) as idle:
                first = idle.link.worker
            await first.ended.wait()
            assert not busy.link.worker.killed
            async with gates.of("idle", Sandbox()) as idle:
                assert idle.link.worker is not first and not idle.link.worker.killed
        await supervisor.stop()
        nursery.cancel_scope.cancel()
