"""agentd loads only a part of the SDK, and a program's own import of it is none the worse."""

import subprocess
import sys

LOAD = "from agentd_worker.model.sdk import anthropic as ours\n"
COUNT = "sum(name.startswith({!r}) for name in sys.modules)"


def printed_by(program):
    done = subprocess.run([sys.executable, "-c", f"import sys\n{program}"], capture_output=True)
    assert done.stderr == b""
    return done.stdout.decode().split()


def test_under_half_of_it_is_loaded_and_a_later_import_gives_all_of_it():
    before, part, whole, module = printed_by(
        f"{LOAD}print('anthropic' in sys.modules, {COUNT.format('anthropic_in_part.')})\n"
        f"import anthropic\nprint({COUNT.format('anthropic.')}, anthropic.Anthropic.__module__)"
    )
    assert before == "False"
    assert 0 < int(part) < int(whole) / 2
    assert module == "anthropic"


def test_it_is_not_loaded_again_if_the_program_has_it():
    assert printed_by(f"import anthropic\n{LOAD}print(ours is anthropic)") == ["True"]
