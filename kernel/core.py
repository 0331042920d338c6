"""What one kernel holds, and the policy as it stands now."""

import copy
import functools

import trio
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from lockgate.capabilities.commands import Boot
from lockgate.capabilities.compiling import look, order_for, read_policy
from lockgate.capabilities.events import Notice, SetAside
from lockgate.capabilities.guards import Guards
from lockgate.capabilities.handles import HandleTable
from lockgate.kernel.brokers.http import Http
from lockgate.kernel.calls.tool import Tool
from lockgate.kernel.mcp.servers import Servers
from lockgate.kernel.policies import Policies, stamp_of
from lockgate.kernel.programs.keepers import Keepers
from lockgate.kernel.secrets import Secrets
from lockgate.kernel.sessions import Sessions
from lockgate.kernel.store.folder import Store
from lockgate.kernel.supervisor import Supervisor
from lockgate.sandbox import runtime_paths
from lockgate.workers.policy.disk import Disk
from lockgate.workers.policy.load import Policy, compiled, rebuild

MAX_CALLS_AT_ONCE = 64
_FIXED = "fixed"


class Kernel:
    def __init__(self, boot: Boot, nursery: trio.Nursery, policies: Policies | None = None) -> None:
        self.policies = policies or Policies(boot.policy, boot.state, Supervisor(nursery), Secrets())
        self.policy_path, self.state_path = self.policies.path, self.policies.state
        self.secrets, self.supervisor = self.policies.secrets, self.policies.supervisor
        self.background = nursery
        self.servers = Servers()
        self.keepers = Keepers(self.state_path)
        self.catalog: dict[tuple[str, str], list[Tool]] = {}
        """The tools of each bundled module and plugin, as read under the present policy."""
        self.tried_to_classify: set[str] = set()
        self._rebuilt_from: object = None
        self.policy, self.guards = self.rules()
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

    def rules(self) -> tuple[Policy, Guards]:
        """`policies.current` for code that cannot wait: a change in the middle of a command is compiled here."""
        policies = self.policies
        if self._rebuilt_from is not _FIXED and (stamp := stamp_of(policies.path)) != policies.stamp:
            order = order_for(read_policy(policies.path), policies.path, policies.state, runtime_paths())
            policies.adopt(compiled(order, Disk(functools.partial(look, order))), stamp)
        if self._rebuilt_from is not _FIXED and self._rebuilt_from is not policies.last and policies.last:
            self.policy, self.guards, self.catalog = rebuild(policies.last), policies.last.table.guards, {}
            self._rebuilt_from = policies.last
            self.servers.forget_faults()
        return self.policy, self.guards

    def under(self, policy: Policy) -> "Kernel":
        """A view of this kernel under a policy that is not on disk, for deciding only."""
        view = copy.copy(self)
        view.policy, view.guards, view._rebuilt_from = policy, policy.table.guards, _FIXED
        view.catalog = self.catalog if policy is self.policy else {}
        return view

    async def stop(self) -> None:
        await self.servers.stop()
        await self.supervisor.stop()
        await self.keepers.stop()
        await self.http.close()
        self.store.ledger.checkpoint()
        self.store.database.close()
