"""A program makes and uses terminals of its own, and reaches none of the person's."""

import os
import select


async def test_a_terminal_of_its_own_works_as_it_would_unconfined(box):
    command = box.python("""
        import os, pty, termios, tty
        child, near = pty.fork()
        if child == 0:
            tty.setraw(0); termios.tcsetwinsize(0, (31, 97))
            with open("/dev/tty", "w") as own, open(os.ttyname(0)) as named:
                print(*os.get_terminal_size(named.fileno()), os.tcgetpgrp(0) == os.getpid(), file=own)
            os._exit(0)
        print(os.read(near, 100).decode(), end="")
    """)
    assert await box.output(command) == box.unconfined(command).out == "97 31 True\n"
    assert await box.output("script -qec 'test -t 1 && echo yes > /dev/tty' /dev/null") == "yes\r\n"


async def test_a_terminal_of_the_persons_is_out_of_reach_even_under_a_number_that_was_its_own(box):
    source = """
        import os
        for end in os.openpty(): os.close(end)
        print(flush=True)
        for path in input(), "/dev/tty":
            try: os.write(os.open(path, os.O_RDWR | os.O_NOCTTY), b"x")
            except OSError: print("refused")
    """
    async with box.launch(box.python(source)) as running:
        await running.stdout.receive_some()
        near, far = os.openpty()
        with open(near), open(far):
            await running.feed(os.ttyname(far).encode())
            assert b"".join([data async for data in running.stdout]).split() == [b"refused"] * 2
            assert select.select([near], [], [], 0)[0] == []
            assert box.unconfined(f"echo x > {os.ttyname(far)}").code == 0
            assert select.select([near], [], [], 5)[0] == [near]


async def test_it_cannot_type_or_change_a_line_discipline_or_take_every_terminal(box):
    out = await box.output(box.python("""
        import errno, fcntl, os, termios
        for _ in range(100):
            for end in os.openpty(): os.close(end)
        made = [os.openpty()]
        for request in termios.TIOCSTI, termios.TIOCLINUX, termios.TIOCSETD:
            try: fcntl.ioctl(made[0][1], request, bytes(4))
            except OSError as error: print(errno.errorcode[error.errno])
        try:
            while len(made) < 100: made.append(os.openpty())
        except OSError: print(len(made))
    """))  # fmt: skip
    assert out.split() == ["ENOTTY"] * 3 + ["64"]
