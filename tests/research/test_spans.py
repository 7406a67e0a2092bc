import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.models import KEY, LoopbackServer, Response
from support.research import configure, pack_of, roll


class Collector(LoopbackServer):
    """Keeps what it is sent, and then refuses it."""

    def __init__(self):
        self.bodies = []

    def route(self, method, path, headers, body):
        self.bodies.append(body)
        return Response("", 401)


@pytest.mark.parametrize("name", ["screen", "mine"])
@pytest.mark.slow
def test_only_paid_calls_are_exported_and_a_failing_exporter_fails_nothing(
    workspace, server, chat, cli, name
):
    roll(workspace, pack_of(workspace, 3, "cached"), name)
    pack_of(workspace, 5)
    configure(workspace, export_spans=True)
    with Collector() as collector:
        environment = server.environment() | {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
        assert cli("rollout", name, "--pack", "p", "--max-usd", 1, env=environment)["made"] == 2

    sent = b"".join(collector.bodies)
    resources = ExportTraceServiceRequest.FromString(sent).resource_spans
    spans = [span for r in resources for scope in r.scope_spans for span in scope.spans]
    assert len(spans) == 2
    assert "gen_ai.usage.output_tokens" in {field.key for field in spans[0].attributes}
    assert KEY.encode() not in sent
    assert b"Freedonia" not in sent
