"""An MCP server's tools and results, in the form that the model's API takes."""

import base64
import binascii
import re
from typing import Any, NamedTuple

import msgspec
from jsonschema import Draft202012Validator, FormatChecker, SchemaError
from mcp import types

from agentd.actors.limits import MAX_BYTES
from agentd.actors.records import Block
from agentd.errors import ToolError
from agentd.text import as_text, digest, one_line, shorten, well_formed
from agentd.tools.tool import ToolResult

MOST_IMAGES = 20  # of one result


class ToolList(NamedTuple):
    usable: list[types.Tool]
    refused: dict[str, str]  # why each of the others would fail every request that had it


def api_name(name: str) -> str:
    """The API takes only some names, and one that it refuses would fail every call."""
    if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        return name
    return f"{re.sub('[^A-Za-z0-9_-]', '_', name)[:57]}_{digest(well_formed(name).encode())[:6]}"


def remove_malformed(result: dict[str, Any], version: str) -> dict[str, str]:
    """If the result lists tools, those that break the protocol leave it. Gives their faults."""
    faults = {}
    listed = result.get("tools")
    for tool in list(listed) if isinstance(listed, list) else ():
        try:
            types.methods.validate_server_result("tools/list", version, result | {"tools": [tool]})
        except ValueError as error:
            result["tools"].remove(tool)
            name = tool.get("name") if isinstance(tool, dict) else None
            faults[str(name)] = well_formed(shorten(one_line(str(error)), 300))
    return faults


def check_tools(listed: list[types.Tool]) -> ToolList:
    """The usable ones have their schemas as the API takes them."""
    tools = ToolList([], {})
    for name, tool in {tool.name: tool for tool in listed}.items():
        try:
            tools.usable.append(tool.model_copy(update={"input_schema": _schema(tool)}))
        except ValueError as problem:
            tools.refused[name] = well_formed(one_line(str(problem)))
    return tools


def _schema(tool: types.Tool) -> dict[str, Any]:
    schema = {**tool.input_schema, "type": "object"}
    try:
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(()))
    except SchemaError as error:
        raise ValueError(f"its schema is not valid at {error.json_path}: {error.message}") from None
    for union in ("anyOf", "oneOf", "allOf"):  # not allowed at the top; the server still checks
        for branch in schema.pop(union, []):
            offered = branch.get("properties", {}) if isinstance(branch, dict) else {}
            schema["properties"] = offered | schema.get("properties", {})
    for name in schema.get("properties", {}):
        if not re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name):
            raise ValueError(f'the API does not take the parameter name "{name}"')
    return schema


def as_result(result: types.CallToolResult) -> ToolResult:
    """It decodes images, so call it from a thread."""
    texts: list[str] = []
    images: list[Block] = []
    for block in result.content:
        if (encoded := _image_data(block)) is None:
            texts.append(_text(block))
        elif result.is_error or len(images) == MOST_IMAGES:  # the API takes only text in an error
            texts.append("[An image was left out.]")
        else:
            texts.append(_attach(encoded, images))
    structured = result.structured_content
    if structured is not None and not _is_said_already(structured, texts):
        texts.append(as_text(structured))
    text = shorten(well_formed("\n".join(texts)), MAX_BYTES)
    return ToolResult(text, result.is_error, attachments=tuple(images))


def _image_data(block: types.ContentBlock) -> str | None:
    match block:
        case types.ImageContent():
            return block.data
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            return blob.blob if (blob.mime_type or "").startswith("image/") else None
    return None


def _attach(encoded: str, images: list[Block]) -> str:
    """Adds the image if it is sound, and gives the text that stands in its place."""
    from agentd.tools.images import image_block  # Pillow is slow to import

    try:
        images.append(image_block(base64.b64decode(encoded)))
    except (ToolError, binascii.Error) as error:
        return f"[An image was left out: {error}]"
    return f"[Image {len(images)} follows.]"


def _text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ResourceLink():
            about = f": {block.description}" if block.description else ""
            return f"[Link to {block.name} at {block.uri}{about}]"
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return resource.text
        case types.EmbeddedResource():
            return f"[Binary data at {block.resource.uri} was left out.]"
    return f"[Content of the type {block.type} was left out.]"


def _is_said_already(structured: Any, texts: list[str]) -> bool:
    """Most servers repeat it as text, and the Python SDK wraps a plain value in {"result": …}."""
    values = [_parsed(text) for text in texts]
    if isinstance(structured, dict) and structured.keys() == {"result"} and texts:
        inner = structured["result"]
        if inner in (texts, values, *texts, *values):
            return True
    return structured in values


def _parsed(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError):
        return text
