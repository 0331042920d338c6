"""The filter, rule by rule: in a real process, and for both architectures in a BPF interpreter.

No probing call is ever carried out. A safety net, installed first, fails every call whose last argument
is MARK with an errno of its own. When two filters both fail a call the later one's errno wins, so the
net's errno means that the worker's filter let the call through.
"""

import ctypes
import errno
import os
import random
import struct

import pytest

from lockgate.sandbox import Limits, bpf, confine, prepare, seccomp
from lockgate.sandbox.dumps import forbid_dumps
from lockgate.sandbox.linux import architecture, libc, syscall
from lockgate.sandbox.privileges import forbid_new_privileges
from lockgate.sandbox.syscalls import AARCH64, ARCHITECTURES, NUMBERS, X86_64
from lockgate.sandbox.worker_rules import DEFAULT, RULES

MARK = 0x5AFE5AFE
LET_THROUGH = errno.ENOTRECOVERABLE
SAFETY_NET = b"".join(
    bpf.INSTRUCTION.pack(*instruction)
    for instruction in [
        (0x20, 0, 0, 16 + 8 * 5),
        (0x15, 0, 1, MARK),
        (0x06, 0, 0, bpf.fail_with(LET_THROUGH)),
        (0x06, 0, 0, bpf.ALLOW),
    ]
)
# Linux never shows these to a filter. They do nothing outside its own probe trampolines.
UNFILTERED = {X86_64: {335, 336}, AARCH64: set()}
X32 = 0x40000000
each_architecture = pytest.mark.parametrize("arch", ARCHITECTURES, ids=lambda arch: arch.machine)


def interpret(program, audit, number, arguments=(0,) * 6):
    data = struct.pack("<IIQ6Q", number, audit, 0, *arguments)
    position = accumulator = 0
    while True:
        opcode, if_true, if_false, operand = struct.unpack_from("<HBBI", program, 8 * position)
        position += 1
        match opcode:
            case 0x20:
                (accumulator,) = struct.unpack_from("<I", data, operand)
            case 0x54:
                accumulator &= operand
            case 0x05:
                position += operand
            case 0x15:
                position += if_true if accumulator == operand else if_false
            case 0x35:
                position += if_true if accumulator >= operand else if_false
            case 0x06:
                return operand
            case _:
                raise AssertionError(f"unknown opcode {opcode:#x}")


def decide(rules, name, arguments):
    """What the rules say, read directly."""
    for rule in rules:
        if name in rule.syscalls and all(arguments[c.argument] & c.mask in c.values for c in rule.conditions):
            return rule.action
    return DEFAULT


def variations(rule):
    """Arguments that satisfy the rule with each allowed value, and each of those with one bit bent."""
    base = [0, 0, 0, 0, 0, MARK]
    for condition in rule.conditions:
        assert condition.argument != 5, "the safety net needs the last argument"
        base[condition.argument] = condition.values[0]
    yield base
    for condition in rule.conditions:
        for value in condition.values:
            for bend in (0, *(1 << bit for bit in range(64))):
                yield [*base[: condition.argument], value ^ bend, *base[condition.argument + 1 :]]


def rule_cases(arch, rules=RULES):
    return [
        (arch.number(name), arguments, decide(rules, name, arguments))
        for rule in rules
        for name in rule.syscalls
        if arch.number(name) is not None
        for arguments in variations(rule)
    ]


def other_numbers(arch):
    named = {arch.number(name) for rule in RULES for name in rule.syscalls}
    return [number for number in (*range(1024), X32 - 1) if number not in named]


def real_actions(calls, max_abi=None, confined=True):
    """Call in a child: the action that the filter takes for each (number, arguments)."""
    forbid_new_privileges()
    forbid_dumps()
    seccomp.install(SAFETY_NET)
    assert real_action(architecture().number("getpid"), [0] * 5 + [MARK]) == bpf.ALLOW
    if confined:
        confine(prepare([], max_abi), [], Limits(1 << 36, 30, 256))
    return [real_action(number, arguments) for number, arguments in calls]


def real_action(number, arguments):
    assert arguments[5] == MARK
    assert libc().syscall(*map(ctypes.c_ulong, (number, *arguments))) == -1
    code = ctypes.get_errno()
    syscall("getpid")  # clears MARK from its register, where the net would find it again
    return bpf.ALLOW if code == LET_THROUGH else bpf.fail_with(code)


def test_each_allowed_call_passes_and_each_bent_argument_is_refused(user_child, max_abi):
    cases = rule_cases(architecture())
    actions = user_child(lambda: real_actions([case[:2] for case in cases], max_abi))
    assert [case for case, action in zip(cases, actions, strict=True) if action != case[2]] == []
    assert {bpf.ALLOW, DEFAULT, bpf.fail_with(errno.ENOSYS)} == set(actions)


def test_every_other_number_is_refused(user_child, max_abi):
    numbers = set(other_numbers(architecture())) - UNFILTERED[architecture()]
    calls = [(number, [0] * 5 + [MARK]) for number in numbers]
    assert set(user_child(lambda: real_actions(calls, max_abi))) == {bpf.fail_with(errno.EPERM)}
    assert set(user_child(lambda: real_actions(calls, confined=False))) == {bpf.ALLOW}


def test_an_x32_number_kills_the_process(child):
    calls = [(X32 | architecture().number("getpid"), [0] * 5 + [MARK])]
    assert child(lambda: real_actions(calls)) == "SIGSYS"
    assert child(lambda: real_actions(calls, confined=False)) == [bpf.ALLOW]


@each_architecture
def test_the_program_decides_as_the_rules_do(arch):
    program = bpf.assemble(RULES, DEFAULT, arch)
    for number, arguments, action in rule_cases(arch):
        assert interpret(program, arch.audit, number, arguments) == action, (number, arguments)
    assert {interpret(program, arch.audit, number) for number in other_numbers(arch)} == {DEFAULT}


@each_architecture
def test_the_program_kills_other_calling_conventions(arch):
    program, read = bpf.assemble(RULES, DEFAULT, arch), arch.number("read")
    foreign = {0x40000003, 0x40000028, X86_64.audit, AARCH64.audit} - {arch.audit}  # i386 and 32-bit ARM too
    assert interpret(program, arch.audit, read) == bpf.ALLOW
    assert interpret(program, arch.audit, X32 | read) == bpf.KILL
    assert {interpret(program, audit, read) for audit in foreign} == {bpf.KILL}


NEVER = """
socket connect bind listen accept accept4 sendmsg sendmmsg recvmsg fork vfork execve execveat kill tkill
tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_open pidfd_send_signal pidfd_getfd ptrace process_vm_readv
process_vm_writev kcmp flock chmod fchmod fchmodat chown fchown lchown fchownat utime utimes utimensat
futimesat setxattr lsetxattr fsetxattr getxattr removexattr truncate ftruncate fallocate creat shmget
semget msgget mq_open add_key request_key keyctl memfd_create memfd_secret io_uring_setup io_uring_enter
inotify_init inotify_init1 fanotify_init setuid setgid setreuid setresuid setfsuid setgroups capset unshare
setns mount chroot bpf perf_event_open userfaultfd open_by_handle_at mincore sched_setaffinity setpriority
"""

# Written apart from the rules, so that widening a rule fails here.
DANGEROUS = [
    *[(name, []) for name in NEVER.split()],
    ("openat", [0, 0, os.O_RDONLY | os.O_TRUNC]),
    ("openat", [0, 0, os.O_ACCMODE]),
    ("open", [0, os.O_RDONLY | os.O_TRUNC]),
    ("open", [0, os.O_ACCMODE]),
    ("openat2", []),
    ("clone3", []),
    ("clone", [17]),  # fork
    ("clone", [0x4111]),  # vfork
    ("clone", [0x10F00 | 0x40000000]),  # a thread in a new network namespace
    ("ioctl", [0, 0x5412]),  # TIOCSTI
    ("ioctl", [0, 1 << 32 | 0x5412]),
    ("ioctl", [0, 0x8901]),  # FIOSETOWN
    ("ioctl", [0, 0x40086602]),  # FS_IOC_SETFLAGS
    *[("fcntl", [0, command]) for command in (5, 6, 7, 8, 10, 15, 36, 37, 38, 1024, 1026)],  # locks, signals
    ("fcntl", [0, 4, os.O_ASYNC]),
    ("socketpair", [1, 2]),  # datagrams
    ("socketpair", [30, 1]),  # TIPC
    ("sendto", [0, 0, 0, 0x20000000]),  # MSG_FASTOPEN
    ("sendto", [0, 0, 0, 0, 1 << 32]),  # an address whose lower half is zero
    ("getsockopt", [0, 1, 77]),  # SO_PEERPIDFD
    ("prlimit64", [1]),
    ("sched_getaffinity", [1]),
    ("prctl", [1]),  # PR_SET_PDEATHSIG
    ("prctl", [4, 1]),  # PR_SET_DUMPABLE
    ("clock_gettime", [0xFFFFFFF2]),  # the CPU clock of pid 1
]


@each_architecture
def test_known_ways_out_are_refused(arch):
    program = bpf.assemble(RULES, DEFAULT, arch)
    for name, arguments in DANGEROUS:
        if (number := arch.number(name)) is not None:
            action = interpret(program, arch.audit, number, [*arguments, *[0] * 6][:6])
            assert action in (bpf.fail_with(errno.EPERM), bpf.fail_with(errno.ENOSYS)), (name, arguments)


@each_architecture
def test_the_assembler_handles_a_rule_set_too_large_for_short_jumps(arch):
    chance = random.Random(1)
    rules = [
        bpf.Rule((name,), "generated", (bpf.Condition(chance.randrange(5), (chance.getrandbits(64),), bpf.LONG),))
        for name in chance.sample(sorted(NUMBERS), 100)
    ]
    program = bpf.assemble(rules, DEFAULT, arch)
    assert any(opcode == 0x05 for opcode, *_ in bpf.INSTRUCTION.iter_unpack(program))
    for number, arguments, action in rule_cases(arch, rules)[::5]:
        assert interpret(program, arch.audit, number, arguments) == action


@each_architecture
def test_no_two_calls_share_a_number(arch):
    numbers = [arch.number(name) for name in NUMBERS if arch.number(name) is not None]
    assert len(numbers) == len(set(numbers))


def test_a_misspelt_call_or_impossible_condition_is_an_error():
    with pytest.raises(KeyError):
        bpf.assemble([bpf.Rule(("raed",), "misspelt")], DEFAULT, X86_64)
    with pytest.raises(ValueError, match="inside its mask"):
        bpf.Condition(0, (4,), mask=3)
