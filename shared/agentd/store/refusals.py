"""The one place where the refusals of transitions become errors."""

from agentd.actors.limits import MAX_ACTORS
from agentd.errors import AgentdError

_REFUSALS = {
    "unknown_run": "There is no run {}. `agentd ls` lists the runs.",
    "run_exists": "The id {} was already in use. Try again.",
    "key_reused": "That key was used for other content in {}. Use a new key for new content.",
    "program_taken_over": "This program was silent, so another with its key took {} over.",
    "program_ended": "The program's run has ended: {}.",
    "finished_run": "Run {} has already finished.",
    "unfinished_run": "{0} has not finished. To end it first: agentd cancel {0}",
    "unknown_actor": 'There is no actor "{}". Use the exact id of an actor of this run.',
    "finished_actor": "{} has finished. Create a new actor for further work.",
    "not_an_agent": "{} follows a file and reads no messages. It gets its steps' answers alone.",
    "not_a_descendant": '"{}" is not one of your descendants. You can cancel only those.',
    "create_limit": "You have created all {} children that your create_limit allows.",
    "cost_limit": "That cost_limit is more than your own, which is ${}.",
    "too_many_actors": f"A run can have at most {MAX_ACTORS:,} actors.",
    "limit_too_low": "That cost limit is less than the ${} that the run has already committed.",
    "nothing_to_approve": "{} is not waiting for an approval.",
    "another_call": "{0} now waits about another call. `agentd show {0}` prints it.",
    "newer_format": "This Redis holds format {}, from a newer agentd. Upgrade agentd to use it.",
}


class Refused(AgentdError):
    """A transition changed nothing, for a reason that a user or a model can act on."""


class RunFinished(Refused):
    """The run has no live actor, though it may still be saving its files."""


class LeaseLost(Exception):
    """The actor was cancelled or taken over, so this holder can change nothing."""


class IdTaken(Exception):
    """A random id is in use. Draw another."""


def refusal(code: str, detail: str) -> Exception:
    if code == "finished_run":
        return RunFinished(_REFUSALS[code].format(detail))
    if code == "fenced":
        return LeaseLost()
    if code == "id_taken":
        return IdTaken()
    return Refused(_REFUSALS[code].format(detail))
