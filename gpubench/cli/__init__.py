"""The command line: runs one function and turns its outcome into output and an exit status."""

import io
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout

from gpubench import errors, schema
from gpubench.cli import parser
from gpubench.cli.parser import Call
from gpubench.errors import InputError, InputTypeError
from gpubench.output import terminal
from gpubench.output.page import plain
from gpubench.result import Result
from gpubench.storage import writer


def _complain(message: object, status: int) -> int:
    lines = [plain(line) for line in str(message).split("\n")]  # a compiler's log has several
    print("gpubench:", "\n".join(lines), file=sys.stderr)
    return status


def _status(result: Result) -> int:
    if result.get("verdict") == schema.FAULTY or result.get("regression"):
        return errors.WRONG
    if result.get("interrupted"):
        return errors.INTERRUPTED
    return result.get("exit_status") or errors.DONE


def _perform(call: Call) -> int:
    for path in call.files:
        writer.require_writable(path)
    with redirect_stdout(sys.stderr if call.as_json else sys.stdout):
        result = call.function(**call.keywords)
    if result.get("rank"):  # under MPI, rank 0 speaks for all
        return errors.DONE
    try:
        for path in call.files:
            result.save(path)
    finally:  # a full disk must not cost the result, nor a closed pipe the files
        if call.as_json:
            print(writer.to_json(result), end="", flush=True)
        else:
            terminal.show(result)
    own = call.command.status(result)
    return _status(result) if own is None else own


def main(argv: Sequence[str] | None = None) -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # so that `gpubench ... | head` ends quietly
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _perform(parser.parse(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        return _complain("interrupted", errors.INTERRUPTED)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        return _complain(cause, errors.BAD_INPUT)
    except (InputError, InputTypeError) as error:
        return _complain(error, errors.BAD_INPUT)
    except errors.VerificationError as error:
        return _complain(error, errors.WRONG)
    except errors.Error as error:
        return _complain(error, errors.UNAVAILABLE)
    except Exception:
        traceback.print_exc()
        return _complain("that is a bug; please report it with the lines above", errors.BUG)
