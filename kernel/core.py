"""What one kernel holds, and the policy as it stands now."""

import copy
import os

import trio
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from lockgate.capabilities.commands import Boot
from lockgate.capabilities.events import Notice, SetAside
from lockgate.capabilities.guards import Guards
from lockgate.capabilities.handles import HandleTable
from lockgate.capabilities.places import default_policy, default_state
from lockgate.capabilities.scopes import beneath
from lockgate.kernel.brokers.http import Http
from lockgate.kernel.calls.tool import Tool
from lockgate.kernel.errors import Misuse
from lockgate.kernel.mcp.servers import Servers
from lockgate.kernel.policy.load import Policy, load
from lockgate.kernel.secrets import Secrets
from lockgate.kernel.sessions import Sessions
from lockgate.kernel.store.folder import Store
from lockgate.kernel.supervisor import Supervisor
from lockgate.sandbox import runtime_paths

MAX_CALLS_AT_ONCE = 64
_FIXED = "fixed"


class Kernel:
    def __init__(self, boot: Boot, nursery: trio.Nursery) -> None:
        usual = default_policy(os.environ)
        self.policy_path = boot.policy or (usual if os.path.lexists(usual) else None)
        self.state_path = os.path.realpath(boot.state or default_state(os.environ))
        self.secrets = Secrets()
        self.background = nursery
        self.supervisor = Supervisor(nursery)
        self.servers = Servers()
        self.catalog: dict[tuple[str, str], list[Tool]] = {}
        """The tools of each bundled module and plugin, as read under the present policy."""
        self.tried_to_classify: set[str] = set()
        self._stamp: object = "unread"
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
        """The policy as it is on disk now. While it is broken or missing this raises, so nothing is allowed."""
        if self._stamp != _FIXED and (stamp := _stamp(self.policy_path)) != self._stamp:
            policy = load(self.policy_path, self.state_path)
            guards = policy.table.guards
            _refuse_exposure(policy, guards)
            self.secrets.learn(policy.secrets())
            self.supervisor.drop_spares()
            self.catalog = {}
            self.servers.forget_faults()
            self.policy, self.guards, self._stamp = policy, guards, stamp
        return self.policy, self.guards

    def under(self, policy: Policy) -> "Kernel":
        """A view of this kernel under a policy that is not on disk, for deciding only."""
        view = copy.copy(self)
        view.policy, view.guards, view._stamp = policy, policy.table.guards, _FIXED
        view.catalog = self.catalog if policy is self.policy else {}
        _refuse_exposure(policy, view.guards)
        return view

    async def stop(self) -> None:
        await self.servers.stop()
        await self.supervisor.stop()
        await self.http.close()
        self.store.ledger.checkpoint()
        self.store.database.close()


def _stamp(path: str | None) -> object:
    try:
        status = None if path is None else os.stat(path)
    except OSError:
        return "missing"
    return status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _refuse_exposure(policy: Policy, guards: Guards) -> None:
    """Workers read code straight from disk, and Landlock cannot hide a path inside a readable folder."""
    for code in (*runtime_paths(), *policy.document.plugin_paths):
        for private in guards.private:
            if beneath(private, code):
                raise Misuse(f"workers could read {private}, since it is inside their code at {code}; move it")
