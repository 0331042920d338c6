"""The system calls that an unmodified program may make. Every other call fails with EPERM.

What Landlock cannot judge is refused here or put to the warden. Absent on purpose: tracing, io_uring,
mounts and namespaces, keyrings, SysV and POSIX message IPC, BPF, and opening by handle.
"""

import errno

from lockgate.sandbox import privileges
from lockgate.sandbox.bpf import INT, NOTIFY, Condition, Rule, fail_with
from lockgate.sandbox.seccomp import FLAG_NEW_LISTENER

DEFAULT = fail_with(errno.EPERM)
_MISSING = fail_with(errno.ENOSYS)
_PRETEND = fail_with(0)

# These values are the same on x86-64 and AArch64.
_O_ACCMODE, _O_CREAT, _O_TRUNC, _O_ASYNC, _O_PATH, _O_TMPFILE = 3, 0o100, 0o1000, 0o20000, 0o10000000, 0o20000000
_S_ISUID, _S_ISGID = 0o4000, 0o2000
_F_SETFL = 4
_F_DESCRIPTORS = (0, 1, 2, 3, 1030)  # DUPFD, GETFD, SETFD, GETFL and DUPFD_CLOEXEC
_F_LOCKS = (5, 6, 7, 36, 37, 38)  # GETLK, SETLK and SETLKW, and their OFD forms
_F_PIPE_SIZE = (1031, 1032)
_FIONREAD, _FIONBIO, _FIONCLEX, _FIOCLEX = 0x541B, 0x5421, 0x5450, 0x5451
# Not TIOCSTI and TIOCLINUX, which type; TIOCCONS, which takes the console; or TIOCSETD, which loads a line discipline.
_TERMINAL = (
    *(0x5401, 0x5402, 0x5403, 0x5404),  # TCGETS, and TCSETS in its three forms
    *(0x802C542A, 0x402C542B, 0x402C542C, 0x402C542D),  # the same for termios2
    *(0x5409, 0x540A, 0x540B, 0x5411),  # TCSBRK, TCXONC, TCFLSH and TIOCOUTQ
    *(0x540E, 0x5422, 0x540F, 0x5410, 0x5429),  # TIOCSCTTY, TIOCNOTTY, TIOCGPGRP, TIOCSPGRP and TIOCGSID
    *(0x5413, 0x5414),  # TIOCGWINSZ and TIOCSWINSZ
    *(0x80045430, 0x40045431, 0x5420),  # TIOCGPTN, TIOCSPTLCK and TIOCPKT
)
_TIOCGPTPEER = 0x5441

_AF_UNIX, _AF_INET, _AF_INET6, _IPPROTO_TCP = 1, 2, 10, 6
_AF_NETLINK, _NETLINK_ROUTE, _IPPROTO_UDP = 16, 0, 17
# SIOCGIF: NAME, CONF, FLAGS, ADDR, DSTADDR, BRDADDR, NETMASK, MTU, HWADDR and INDEX
_INTERFACES = (0x8910, 0x8912, 0x8913, 0x8915, 0x8917, 0x8919, 0x891B, 0x8921, 0x8927, 0x8933)
_SOCK_STREAM, _SOCK_DGRAM, _SOCK_SEQPACKET, _SOCK_FLAGS = 1, 2, 5, 0o4000 | 0o2000000
_MSG_FASTOPEN = 0x20000000
_SOCKET_OPTIONS = {
    0: (1, 2),  # IP: TOS and TTL
    # SOCKET: REUSEADDR, SNDBUF, RCVBUF, KEEPALIVE, OOBINLINE, LINGER, REUSEPORT, PASSCRED, RCVLOWAT and both timeouts
    1: (2, 7, 8, 9, 10, 13, 15, 16, 18, 20, 21),
    # TCP: NODELAY, CORK, the three of keep-alive, DEFER_ACCEPT, QUICKACK, USER_TIMEOUT and NOTSENT_LOWAT
    6: (1, 3, 4, 5, 6, 9, 12, 18, 25),
    41: (26, 67),  # IPV6: V6ONLY and TCLASS
}

_CLONE_THREAD, _CLONE_NAMESPACES = 0x00010000, 0x7E020000
_SIGCHLD = 17
_PR_GET_SECCOMP, _PR_SET_SECCOMP, _PR_TIMERSLACK, _PR_THP_DISABLE = 21, 22, (29, 30), (41, 42)
_PR_GET_CHILD_SUBREAPER, _PR_SET_VMA = 37, 0x53564D41


def _rule(names: str, reason: str, *conditions: Condition) -> Rule:
    return Rule(tuple(names.split()), reason, conditions)


def _answer(action: int, names: str, reason: str, *conditions: Condition) -> Rule:
    return Rule(tuple(names.split()), reason, conditions, action)


def _one_of(argument: int, *values: int, ignoring: int = 0) -> Condition:
    return Condition(argument, values, INT & ~ignoring)


def _with(argument: int, flags: int) -> Condition:
    return Condition(argument, (flags,), flags)


def _without(argument: int, flags: int) -> Condition:
    return Condition(argument, (0,), flags)


def _set_id(argument: int) -> Condition:
    return Condition(argument, (_S_ISUID, _S_ISGID, _S_ISUID | _S_ISGID), _S_ISUID | _S_ISGID)


_SET_ID = "a set-ID file would lend the person's identity to whoever ran it"


def _opening(name: str, flags: int) -> tuple[Rule, ...]:
    return (
        _rule(name, "O_PATH gives no access, and every use of it is checked", _with(flags, _O_PATH)),
        _answer(DEFAULT, name, "Landlock does not check access mode 3", _with(flags, _O_ACCMODE)),
        _answer(DEFAULT, name, _SET_ID, _with(flags, _O_CREAT), _set_id(flags + 1)),
        _answer(DEFAULT, name, _SET_ID, _with(flags, _O_TMPFILE), _set_id(flags + 1)),
    )


_BEFORE_ALL = (
    *_opening("open", flags=1),
    *_opening("openat", flags=2),
    _answer(DEFAULT, "creat mknod", _SET_ID, _set_id(1)),
    _answer(DEFAULT, "mknodat", _SET_ID, _set_id(2)),
)

_NAMES = "link linkat unlink unlinkat rename renameat renameat2 mkdir mkdirat rmdir symlink symlinkat mknod mknodat"
_EXECS = "execve execveat"
_CHANGING = _O_ACCMODE | _O_CREAT | _O_TRUNC

_FILES = (
    _rule("open", "Landlock checks reading", _without(1, _CHANGING)),
    _rule("openat", "Landlock checks reading", _without(2, _CHANGING)),
    _answer(NOTIFY, f"open openat creat truncate {_NAMES}", "the warden guards and records each change, and makes it"),
    _rule(_EXECS, "Landlock checks these"),
    _answer(_MISSING, "openat2", "its flags are in memory, out of sight; callers fall back to openat"),
    _rule("stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2", "looking before opening"),
    _rule("readlink readlinkat getcwd chdir fchdir umask getdents getdents64", "finding its way"),
    _answer(NOTIFY, "chmod fchmod fchmodat chown fchown lchown fchownat", "Landlock does not cover modes and owners"),
    _answer(NOTIFY, "utime utimes futimesat utimensat", "Landlock does not cover times"),
    _answer(_MISSING, "fchmodat2", "libc falls back to fchmodat"),
    _answer(
        fail_with(errno.EOPNOTSUPP),
        "setxattr lsetxattr fsetxattr getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr "
        "removexattr lremovexattr fremovexattr",
        "Landlock does not cover extended attributes, and programs cope with a file system that has none",
    ),
    _answer(NOTIFY, "inotify_init inotify_init1 inotify_add_watch inotify_rm_watch", "Landlock does not cover watches"),
    _answer(_PRETEND, "sync syncfs", "flushing whole disks is not its business"),
)

_DESCRIPTORS = (
    _rule("read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek", "what it holds"),
    _rule("sendfile splice tee copy_file_range readahead fadvise64", "copying between what it holds"),
    _rule("ftruncate fsync fdatasync sync_file_range flock", "files that its warden let it open"),
    _rule("fallocate", "other modes reserve space past the limit on a file's size", _one_of(1, 0)),
    _answer(fail_with(errno.EOPNOTSUPP), "fallocate", "as on a file system that lacks the mode"),
    _rule("close close_range dup dup2 dup3 pipe pipe2 eventfd eventfd2", "its own descriptor table"),
    _rule("poll ppoll select pselect6", "waiting"),
    _rule("epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2", "event loops"),
    _answer(_MISSING, "io_uring_setup", "its operations pass no filter; callers fall back to plain calls"),
    _rule(
        "fcntl",
        "no F_SETOWN, which aims signals, and no leases or inotify",
        _one_of(1, *_F_DESCRIPTORS, *_F_LOCKS, *_F_PIPE_SIZE),
    ),
    _rule("fcntl", "non-blocking mode, without signals", _one_of(1, _F_SETFL), _without(2, _O_ASYNC)),
    _rule(
        "ioctl", "bytes waiting, blocking mode and inheritance", _one_of(1, _FIONREAD, _FIONBIO, _FIONCLEX, _FIOCLEX)
    ),
    _rule("ioctl", "the modes, size and jobs of a terminal, which is never the person's", _one_of(1, *_TERMINAL)),
    _answer(fail_with(errno.ENOTTY), "ioctl", "file flags, for one, are not covered by Landlock"),
)

_STREAM = _one_of(1, _SOCK_STREAM, ignoring=_SOCK_FLAGS)
_SOCKETS = (
    _rule(
        "socket",
        "a stream reaches nothing until it is connected; a datagram names its address in memory",
        _one_of(0, _AF_UNIX, _AF_INET, _AF_INET6),
        _STREAM,
        _one_of(2, 0, _IPPROTO_TCP),
    ),
    _rule(
        "socketpair",
        "a datagram pair could be aimed at a named socket",
        _one_of(0, _AF_UNIX),
        _one_of(1, _SOCK_STREAM, _SOCK_SEQPACKET, ignoring=_SOCK_FLAGS),
    ),
    _answer(NOTIFY, "connect bind", "the warden makes the socket itself"),
    _rule("sendto sendmmsg", "MSG_FASTOPEN would connect", _without(3, _MSG_FASTOPEN)),
    _rule("sendmsg", "MSG_FASTOPEN would connect", _without(2, _MSG_FASTOPEN)),
    _rule("recvfrom recvmsg recvmmsg accept accept4 shutdown", "using a socket that it was given"),
    _rule("getsockname getpeername getsockopt", "asking about its own socket"),
    *(
        _rule("setsockopt", "buffers, timeouts and keep-alives", _one_of(1, level), _one_of(2, *options))
        for level, options in _SOCKET_OPTIONS.items()
    ),
    _answer(fail_with(errno.ENOPROTOOPT), "setsockopt", "joining a multicast group, for one, sends a packet"),
)

_MEMORY = (
    _rule("brk mmap munmap mremap mprotect madvise msync membarrier", "its own memory"),
    _rule("mlock mlock2 munlock mlockall munlockall pkey_alloc pkey_free pkey_mprotect", "guarding its own memory"),
    _answer(_MISSING, "memfd_create", "its pages would count against no limit; callers fall back to a file"),
    _answer(_MISSING, "mbind get_mempolicy set_mempolicy mincore", "as on a kernel built without them"),
)

_ON_A_PROCESS = (
    "prlimit64 getpgid getsid sched_getaffinity sched_setaffinity sched_getparam sched_setparam "
    "sched_getscheduler sched_setscheduler sched_getattr"
)
_SIGNALLING = "tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo"
NAMING_A_PROCESS = tuple(f"{_ON_A_PROCESS} {_SIGNALLING} pidfd_open".split())
"""Each has the process as its first argument."""

_PROCESSES = (
    _rule("clone", "a thread", _with(0, _CLONE_THREAD), _without(0, _CLONE_NAMESPACES)),
    _answer(NOTIFY, "clone", "the warden counts processes", _without(0, _CLONE_NAMESPACES)),
    _answer(NOTIFY, "fork vfork", "the warden counts processes"),
    _answer(_MISSING, "clone3", "its flags are in memory, out of sight; libc falls back to clone"),
    _rule("exit exit_group wait4 waitid setsid setpgid getpgrp", "its own children, groups and sessions"),
    _rule("futex futex_waitv set_robust_list set_tid_address rseq arch_prctl sched_yield", "threads"),
    _rule(_ON_A_PROCESS, "on itself", _one_of(0, 0)),
    _answer(NOTIFY, f"{_ON_A_PROCESS} pidfd_open", "only on a process of its tree"),
    _rule("getpriority setpriority", "on itself", _one_of(0, 0), _one_of(1, 0)),
    _rule("getrlimit setrlimit getrusage times getcpu sched_get_priority_max sched_get_priority_min", "its own share"),
)

_SIGNALS_AND_TIME = (
    _answer(NOTIFY, f"kill {_SIGNALLING}", "Landlock scopes signals only from ABI 6"),
    _answer(_MISSING, "pidfd_send_signal", "its target could be swapped after a check; callers fall back to kill"),
    _answer(
        NOTIFY, "rt_sigaction", "a child's end must not fail a call that waits for the warden", _one_of(0, _SIGCHLD)
    ),
    _rule("rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait", "receiving signals"),
    _rule("sigaltstack signalfd signalfd4 pause restart_syscall", "receiving signals"),
    _rule("alarm setitimer getitimer timerfd_create timerfd_settime timerfd_gettime", "its own timers"),
    _rule("timer_create timer_settime timer_gettime timer_getoverrun timer_delete", "its own timers"),
    _rule("nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time", "sleeping and telling the time"),
)

_SELF = (
    _rule("getpid getppid gettid getuid geteuid getgid getegid getresuid getresgid getgroups capget", "who it is"),
    _rule(
        "setuid setgid setreuid setregid setresuid setresgid setfsuid setfsgid capset",
        "with no capability it can only stay who it is, which make asks for",
    ),
    _rule("uname sysinfo getrandom", "the platform, and random numbers"),
    _answer(_PRETEND, "prctl", "the warden must read its arguments", _one_of(0, privileges.PR_SET_DUMPABLE)),
    _rule(
        "prctl",
        "its own name, children and state",
        _one_of(
            0,
            *(privileges.PR_SET_PDEATHSIG, privileges.PR_GET_PDEATHSIG, privileges.PR_GET_DUMPABLE),
            *(privileges.PR_SET_NAME, privileges.PR_GET_NAME, privileges.PR_CAPBSET_READ),
            *(privileges.PR_SET_NO_NEW_PRIVS, privileges.PR_GET_NO_NEW_PRIVS, privileges.PR_SET_CHILD_SUBREAPER),
            *(_PR_GET_CHILD_SUBREAPER, _PR_GET_SECCOMP, _PR_SET_SECCOMP, _PR_SET_VMA),
            *(*_PR_TIMERSLACK, *_PR_THP_DISABLE),
        ),
    ),
    _rule("landlock_create_ruleset landlock_add_rule landlock_restrict_self", "confining itself further"),
    _rule("seccomp", "a listener of its own could answer in the warden's place", _without(1, FLAG_NEW_LISTENER)),
)

_ALWAYS = (*_FILES, *_DESCRIPTORS, *_SOCKETS, *_MEMORY, *_PROCESSES, *_SIGNALS_AND_TIME, *_SELF)

_ROUTING = (_one_of(0, _AF_NETLINK), _one_of(2, _NETLINK_ROUTE))
_WITH_NAMESPACES = (
    _rule("socket", "it lists its own network, and has no capability to change it", *_ROUTING),
    _rule("ioctl", "the older way to list its own network", _one_of(1, *_INTERFACES)),
    _rule(
        "socket",
        "a datagram cannot leave its own network",
        _one_of(0, _AF_INET, _AF_INET6),
        _one_of(1, _SOCK_DGRAM, ignoring=_SOCK_FLAGS),
        _one_of(2, 0, _IPPROTO_UDP),
    ),
    _rule("listen", "its network is its own"),
    _rule("ioctl", "its /dev/pts is its own; elsewhere libc falls back to opening by name", _one_of(1, _TIOCGPTPEER)),
)
_WITHOUT_NAMESPACES = (
    _answer(NOTIFY, "socket", "it would list the host's network, so the warden stands in", *_ROUTING),
    _answer(NOTIFY, "listen", "on an unbound socket it would listen on every interface of the host"),
    _answer(NOTIFY, "open openat", "the warden stands in for /proc, /dev/shm and /dev/pts"),
)
_HIDING_WITHOUT_NAMESPACES = (_answer(NOTIFY, _EXECS, "Landlock grants nothing new beside a hidden path"),)


PAUSABLE = (_answer(_MISSING, "timer_create", "it could send SIGCONT, and wake a program that is meant to be still"),)
"""A second filter, which allows all else."""


def rules(*, namespaces: bool, hiding: bool) -> tuple[Rule, ...]:
    """The first rule that matches decides."""
    return (
        *_BEFORE_ALL,
        *(_WITH_NAMESPACES if namespaces else _WITHOUT_NAMESPACES),
        *(_HIDING_WITHOUT_NAMESPACES if hiding and not namespaces else ()),
        *_ALWAYS,
    )
