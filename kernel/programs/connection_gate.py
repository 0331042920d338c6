"""Gets the permits for a program's connections during one call, and keeps the reasons why any were refused."""

from lockgate.capabilities.failures import Denied, Misuse, Refuse
from lockgate.capabilities.handles import Claims
from lockgate.capabilities.proxying import ConnectionScope
from lockgate.kernel.call import Call
from lockgate.kernel.permit import Permit
from lockgate.kernel.policies import stamp_of
from lockgate.kernel.programs.watch import label_of

MAX_CONNECTIONS = 20_000
MAX_REFUSALS = 20


class ConnectionGate:
    def __init__(self, call: Call, claims: Claims) -> None:
        self.call, self._claims, self._opened = call, claims, 0
        self.refusals: dict[str, None] = {}

    async def permit(self, scope: ConnectionScope) -> Permit:
        self._opened += not scope.again
        if self._opened > MAX_CONNECTIONS and not scope.again:
            raise self.refuse("budget", f"A call may make at most {MAX_CONNECTIONS:,} connections.")
        try:
            self.call.has_read(label_of(self.call.context.kernel, self.call.id))
            permit = await self.call.permit(self._claims, scope)
        except Denied as denial:
            raise self.refuse(denial.rule, str(denial), scope.service or scope.url.authority) from None
        except Misuse as error:
            raise self.refuse("policy", f"Nothing is allowed until the policy is mended: {error}") from None
        self.call.has_read(permit.bounds.label)
        return permit

    def version(self) -> object:
        """It differs whenever a decision might: labels and standing answers are all in the database."""
        context = self.call.context
        return stamp_of(context.kernel.policies.path), context.versions(), context.kernel.store.database.version()

    def refuse(self, rule: str, reason: str, target: str = "") -> Refuse:
        """A program that keeps trying is recorded once for each reason."""
        if reason in self.refusals or len(self.refusals) >= MAX_REFUSALS:
            return Refuse("denied", reason)
        self.refusals[reason] = None
        return self.call.stop(rule, reason, target)
