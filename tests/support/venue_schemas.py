"""Checking loopback traffic against a vendor's OpenAPI document."""

import re

import yaml
from jsonschema import Draft202012Validator

SPECS = {
    "kalshi": "kalshi/openapi.yaml",
    "gamma": "polymarket/openapi_gamma.yaml",
    "clob": "polymarket/openapi_clob.yaml",
}
FORMATS = Draft202012Validator.FORMAT_CHECKER


def _with_nulls(node):
    """OpenAPI 3.0 writes "or null" as a keyword that JSON Schema does not know."""
    if isinstance(node, list):
        return [_with_nulls(item) for item in node]
    if not isinstance(node, dict):
        return node
    plain = {key: _with_nulls(value) for key, value in node.items()}
    return {"anyOf": [plain, {"type": "null"}]} if node.get("nullable") is True else plain


def _typed(words, schema):
    """A query's strings as the type that the schema names, where they can be read as it."""
    if schema.get("type") == "array":
        return [_typed([word], schema["items"]) for word in words]
    (word,) = words
    read = {"integer": int, "number": float, "boolean": {"true": True, "false": False}.__getitem__}
    try:
        return read.get(schema.get("type"), str)(word)
    except KeyError, ValueError:
        return word


class Spec:
    def __init__(self, path):
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        self.document = _with_nulls(yaml.load(path.read_text(), loader))

    def operation(self, method, path):
        """Its template and description, or None. A literal path comes before a template."""
        for template in sorted(self.document["paths"], key=lambda each: each.count("{")):
            if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path):
                return template, self.document["paths"][template][method.lower()]
        return None

    def request_faults(self, operation, request):
        declared = {
            one["name"]: one for one in map(self._followed, operation.get("parameters", ()))
        }
        for name, one in declared.items():
            if one["in"] == "query" and one.get("required") and name not in request.query:
                yield f"{name} is missing"
        for name, words in request.query.items():
            if name not in declared:
                yield f"{name} is not a parameter"
            else:
                schema = declared[name]["schema"]
                yield from (f"{name}: {f}" for f in self._faults(schema, _typed(words, schema)))
        if body := operation.get("requestBody"):
            yield from self._faults(body["content"]["application/json"]["schema"], request.json)

    def reply_faults(self, operation, body):
        content = (operation["responses"].get("200") or operation["responses"]["201"])["content"]
        return self._faults(content["application/json"]["schema"], body)

    def _followed(self, parameter):
        name = parameter.get("$ref", "").rpartition("/")[2]
        return self.document["components"]["parameters"][name] if name else parameter

    def _faults(self, schema, value):
        whole = schema | {"components": self.document["components"]}
        errors = Draft202012Validator(whole, format_checker=FORMATS).iter_errors(value)
        return [error.message[:200] for error in errors]
