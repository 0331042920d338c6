"""A kernel in the caller's own process, for launching programs. It compiles its policy there too."""

import functools

from lockgate.capabilities.compiling import look, order_for, read_policy
from lockgate.kernel.core import Kernel
from lockgate.kernel.policies import Policies
from lockgate.kernel.secrets import Secrets
from lockgate.kernel.supervisor import Supervisor
from lockgate.sandbox import runtime_paths
from lockgate.workers.policy.disk import Disk
from lockgate.workers.policy.load import compiled


def kernel_under(policy, state):
    policies = Policies(policy, state, Supervisor(None), Secrets())
    order = order_for(read_policy(policy), policy, policies.state, runtime_paths())
    policies.last = compiled(order, Disk(functools.partial(look, order)))
    return Kernel(policies, None)
