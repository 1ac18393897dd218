"""What the script made from a page of the manual calls, for blocks that are not plain Python."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pystream as ps

ROOT = Path(__file__).resolve().parent.parent
# These install software or start a server, which a test must not do.
NOT_RUN = re.compile(r"(sudo |(python3? -m )?pip |conda |micromamba |git |cd |jupyter lab)")


def brook(source, _namespace):
    """Builds every kernel. A block that starts with `// NAME.br` is also saved under that name."""
    if name := re.match(r"// (\w+\.br)\n", source):
        Path(name[1]).write_text(source, encoding="utf-8")
    # As a cell, so that helpers which no kernel calls are checked too.
    for kernel in ps.compile(f"#pragma pystream cell\n{source}").kernels.values():
        kernel._build()


def sh(commands, _namespace):
    """`make` would run these very tests, so its targets are only looked up."""
    for command in filter(None, map(str.strip, commands.replace("\\\n", " ").splitlines())):
        words = [word for word in shlex.split(command, comments=True) if "=" not in word]
        if words[:1] == ["make"]:
            makefile = (ROOT / "Makefile").read_text(encoding="utf-8")
            targets = " ".join(re.findall(r"^([\w -]+):", makefile, re.MULTILINE)).split()
            assert set(words[1:]) <= set(targets), command
        elif words and not NOT_RUN.match(command):
            python = shlex.quote(sys.executable)
            functions = f'python() {{ {python} "$@"; }}; pystream() {{ python -m pystream "$@"; }}'
            sys.stdout.flush()
            subprocess.run(["bash", "-ec", f"{functions}; {command}"], check=True)


def ipython(cell, namespace):
    """A cell may fail only to compile, and then prints the error for an output block to match."""
    from IPython.core.interactiveshell import InteractiveShell

    os.environ["IPYTHONDIR"] = os.getcwd()
    if "get_ipython" not in namespace:
        InteractiveShell.instance(user_ns=namespace)
    result = InteractiveShell.instance().run_cell(cell, store_history=True)
    if not ("// wrong" in cell and isinstance(result.error_in_exec, ps.CompileError)):
        result.raise_error()
