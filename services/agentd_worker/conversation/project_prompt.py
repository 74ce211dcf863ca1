"""The part of a prompt that gives the project's own instructions and skills."""

from functools import lru_cache

from agentd.tools.project.files import ProjectFiles
from agentd.tools.project.instructions import TOO_LONG
from agentd_worker.conversation import frames

_INSTRUCTIONS = "The project's own instructions follow. Your task comes first where they differ."
_SKILLS = "The project's skills. When one fits your task, read its file and follow it."


@lru_cache(maxsize=64)
def project_prompt(files: ProjectFiles, window: int) -> str:
    """Instructions and skills may each have as many characters as the window has tokens."""
    parts, room = [_INSTRUCTIONS] if files.instructions else [], window
    for file in files.instructions:
        text = file.text if len(file.text) <= room else TOO_LONG
        parts.append(frames.project_instructions(file.path, text))
        room -= len(text)
    if files.skills:
        listed = [f"- {skill.name} ({skill.path}): {skill.description}" for skill in files.skills]
        if sum(map(len, listed)) > window:
            listed = [f"- {skill.name} ({skill.path})" for skill in files.skills]
        parts += [_SKILLS, frames.frame("skills", {}, "\n".join(listed))]
    return "\n\n".join(parts)
