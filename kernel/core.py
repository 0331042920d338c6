"""What one kernel holds."""

import trio
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from lockgate.capabilities.compiling import Compiled
from lockgate.capabilities.control import Notice, SetAside
from lockgate.capabilities.handles import HandleTable
from lockgate.capabilities.policy import Table
from lockgate.kernel.brokers.http import Http
from lockgate.kernel.gate.processes import Gates
from lockgate.kernel.mcp.servers import Servers
from lockgate.kernel.policies import Policies
from lockgate.kernel.programs.backgrounds import Backgrounds
from lockgate.kernel.programs.keepers import Keepers
from lockgate.kernel.sessions import Sessions
from lockgate.kernel.store.folder import Store

MAX_CALLS_AT_ONCE = 64


class Kernel:
    def __init__(self, policies: Policies, nursery: trio.Nursery) -> None:
        """`policies` has compiled one."""
        self.policies, self.secrets, self.supervisor = policies, policies.secrets, policies.supervisor
        self.state_path = policies.state
        self.background = nursery
        self.gates = Gates(self.supervisor, self.secrets, nursery)
        self.servers, self.backgrounds = Servers(), Backgrounds(self.state_path)
        self.keepers = Keepers(self.state_path)
        self.manifests: dict[object, bytes] = {}
        """The tools of each bundled module and plugin, as described under the present policy."""
        policies.on_change += [self.manifests.clear, self.servers.resting.clear]
        self.store = Store(self.state_path)
        self.sessions = Sessions(self.store)
        self.http = Http(self.secrets)
        self.handles = HandleTable(Ed25519PrivateKey.generate())
        """Its key lives only in this process, so no handle outlives the kernel."""
        self.call_slots = trio.Semaphore(MAX_CALLS_AT_ONCE)
        self.one_write = trio.Lock()
        self.recovered: list[Notice | SetAside] = []
        """What recovery has found and no front end has been told. The next command to end tells its own."""
        self.staged = 0
        """Bytes that all workers together have sent ahead of their requests."""

    @property
    def compiled(self) -> Compiled:
        """The last policy that could be read. Nothing is allowed by this alone."""
        assert self.policies.last is not None
        return self.policies.last

    @property
    def table(self) -> Table:
        return self.compiled.table

    async def stop(self) -> None:
        await self.backgrounds.stop()
        await self.servers.stop()
        await self.supervisor.stop()
        await self.keepers.stop()
        await self.http.close()
        self.store.ledger.checkpoint()
        self.store.database.close()
