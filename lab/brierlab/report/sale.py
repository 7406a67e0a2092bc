"""Forecasts for sale over x402. Only an address to be paid at is configured; no key is held."""

import asyncio
from contextvars import ContextVar
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic_core import to_json
from x402.http import FacilitatorConfig, HTTPFacilitatorClient, PaymentOption
from x402.http.middleware.fastapi import payment_middleware
from x402.http.types import RouteConfig
from x402.mechanisms.evm.exact import ExactEvmServerScheme
from x402.server import x402ResourceServer

from brierlab.record.sharing import Sale
from brierlab.report.pages import render
from brierlab.report.public import Memo
from brierlab.report.site import Site
from brierlab_strategy.errors import InputError

_PRICE_USD: ContextVar[float] = ContextVar("price_usd")


def add_sale(app: FastAPI, site: Site, sale: Sale) -> None:
    """``/forecasts`` lists what is on sale, and ``/forecast?market=KEY`` sells one."""
    option = PaymentOption("exact", sale.pay_to, lambda _: f"${_PRICE_USD.get():.6f}", sale.network)
    route = RouteConfig(
        option,
        description="The latest locked forecast and its memo",
        mime_type="application/json",
        custom_paywall_html=render(
            "problem.html",
            text="This forecast is for sale. Fetch it with an x402 client.",
            nav=None,
        ),
    )
    paywall = payment_middleware(
        {"GET /forecast": route}, _payments(sale), sync_facilitator_on_start=False
    )

    def offer(market: str) -> tuple[Memo, float] | None:
        with site.public() as public:
            memo = public.offer(market)
            price = memo and public.sale.price_usd(memo.forecast.category)
            return (memo, price) if memo and price else None

    @app.get("/forecasts")
    def catalogue() -> dict[str, Any]:
        with site.public() as public:
            return {"forecasts": public.catalogue()}

    @app.get("/forecast")
    async def forecast(request: Request, market: str = "") -> Response:
        if (found := await asyncio.to_thread(offer, market)) is None:
            return JSONResponse({"error": "Not on sale. /forecasts lists what is."}, 404)
        memo, price_usd = found

        async def deliver(paid: Request) -> Response:
            # The paywall lets through any path that it does not recognise as its own.
            if not hasattr(paid.state, "payment_payload"):
                return JSONResponse({"error": "Payment required"}, 402)
            return StreamingResponse([to_json(_goods(memo))], media_type="application/json")

        _PRICE_USD.set(price_usd)
        return await paywall(request, deliver)


def _payments(sale: Sale) -> x402ResourceServer:
    server = x402ResourceServer(HTTPFacilitatorClient(FacilitatorConfig(url=sale.facilitator_url)))
    scheme: Any = ExactEvmServerScheme()  # type: ignore[no-untyped-call]
    server.register(sale.network, scheme)
    try:
        scheme.parse_price("$1", sale.network)
        server.initialize()
    except Exception as error:  # the package raises its HTTP client's errors as well as its own
        raise InputError(
            f"Cannot sell on {sale.network} through {sale.facilitator_url}: {error}. "
            "Check [sale] in config/serve.toml."
        ) from None
    if server.get_supported_kind(2, sale.network, "exact") is None:
        raise InputError(
            f"The facilitator {sale.facilitator_url} does not settle on {sale.network}. "
            "Change one of them in config/serve.toml."
        )
    return server


def _goods(memo: Memo) -> dict[str, Any]:
    names = ("venue", "market_id", "question", "category", "decided_at", "genome", "price")
    return {
        **{name: getattr(memo.forecast, name) for name in (*names, "probability")},
        "memos": [
            {"forecaster": own.forecaster, "probability": own.probability, "memo": own.memo}
            for own in memo.opinions
        ],
        "sources": [{"title": title, "url": url} for title, url in memo.sources],
    }
