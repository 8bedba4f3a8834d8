"""A memory cgroup for one server, inside the caller's own."""

import contextlib
import uuid
from pathlib import Path

from tests.e2e.server_process import ServerProcess
from tests.parity.capped import SANITIZED

MIB = 1 << 20


class NoCgroupError(Exception):
    """This process may not make one, or it would show nothing."""


def _own_group():
    """Its folder, and the files that limit memory and swap in that version of cgroups."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    groups = dict(line.split(":", 2)[1:] for line in lines)
    if "memory" in groups:
        folder = f"/sys/fs/cgroup/memory{groups['memory']}"
        return Path(folder), "memory.limit_in_bytes", "memory.swappiness"
    return Path(f"/sys/fs/cgroup{groups.get('', '')}"), "memory.max", "memory.swap.max"


@contextlib.contextmanager
def confined_server(mebibytes, *arguments, launcher=()):
    """A server that the kernel kills past that much memory. Leaving checks that it did not."""
    if SANITIZED:
        raise NoCgroupError("a sanitizer's own memory is in no ledger")
    parent, limit, swap = _own_group()
    group = parent / f"inferry-{uuid.uuid4().hex}"
    with contextlib.ExitStack() as stack:
        try:
            group.mkdir()
            stack.callback(group.rmdir)
            (group / limit).write_text(str(mebibytes * MIB))
            if (group / swap).exists():
                (group / swap).write_text("0")
        except OSError as error:
            raise NoCgroupError(f"cannot make a memory cgroup in {parent}: {error}") from None
        joiner = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs"]
        server = ServerProcess(*arguments, launcher=[*joiner, *launcher])
        stack.callback(server.process.wait)  # A group with a process cannot be removed.
        yield stack.enter_context(server)
