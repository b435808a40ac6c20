//! Exports each verdict over OTLP, as a span and an evaluation event under the caller's trace.

use std::{collections::BTreeMap, fmt};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use opentelemetry::{
    Context, KeyValue,
    logs::{LogRecord, Logger, LoggerProvider},
    trace::{
        Span, SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState, Tracer, TracerProvider,
    },
};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{LogExporter, SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{Resource, logs::SdkLoggerProvider, trace::SdkTracerProvider};
use tracing::field::Field;

use crate::{sink::https, types::ConfigError};

const NAME: &str = "tower-receipts";
const EXPORT_TIME: std::time::Duration = std::time::Duration::from_secs(10);

/// A `tracing` layer that picks out the verdicts. They have ids and codes, and no text.
#[derive(Clone)]
pub(crate) struct Exporter {
    spans: Option<SdkTracerProvider>,
    events: Option<SdkLoggerProvider>,
}

impl Exporter {
    /// `None` unless OpenTelemetry's own variables name an endpoint.
    pub(crate) fn from_environment() -> Result<Option<Self>, ConfigError> {
        let read = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let is_wanted = |signal: &str| {
            let endpoint = read(&format!("OTEL_EXPORTER_OTLP_{signal}_ENDPOINT"))
                .or(read("OTEL_EXPORTER_OTLP_ENDPOINT"));
            endpoint.is_some()
                && read(&format!("OTEL_{signal}_EXPORTER")).as_deref() != Some("none")
                && read("OTEL_SDK_DISABLED").as_deref() != Some("true")
        };
        let mut exporter = Self { spans: None, events: None };
        if !is_wanted("TRACES") && !is_wanted("LOGS") {
            return Ok(None);
        }
        let resource = Resource::builder();
        let resource =
            if read("OTEL_SERVICE_NAME").is_some() { resource } else { resource.with_service_name(NAME) }
                .build();
        let fault = |error| ConfigError::new("the OTLP exporter", error);
        if is_wanted("TRACES") {
            let spans =
                SpanExporter::builder().with_http().with_http_client(Sender).build().map_err(fault)?;
            exporter.spans = Some(
                SdkTracerProvider::builder()
                    .with_resource(resource.clone())
                    .with_batch_exporter(spans)
                    .build(),
            );
        }
        if is_wanted("LOGS") {
            let events =
                LogExporter::builder().with_http().with_http_client(Sender).build().map_err(fault)?;
            exporter.events = Some(
                SdkLoggerProvider::builder().with_resource(resource).with_batch_exporter(events).build(),
            );
        }
        Ok(Some(exporter))
    }

    /// Sends what is waiting.
    pub(crate) fn finish(self) {
        drop(self.spans.map(|spans| spans.shutdown()));
        drop(self.events.map(|events| events.shutdown()));
    }

    fn export(&self, verdict: &BTreeMap<&'static str, String>) {
        let field = |name| verdict.get(name).map_or("", String::as_str);
        let ids =
            TraceId::from_hex(field("trace_id")).ok().zip(SpanId::from_hex(field("parent_span_id")).ok());
        let parent = ids
            .map(|(trace, span)| SpanContext::new(trace, span, TraceFlags::SAMPLED, true, TraceState::NONE));
        let own = ["id", "decision", "mode", "stage", "code", "rules"];
        let own =
            own.into_iter().filter_map(|name| Some((format!("receipts.{name}"), verdict.get(name)?.clone())));
        if let Some(spans) = &self.spans {
            let context = parent
                .clone()
                .map_or_else(Context::new, |parent| Context::new().with_remote_span_context(parent));
            let mut span = spans.tracer(NAME).start_with_context("receipts.verdict", &context);
            span.set_attributes(own.clone().map(|(name, value)| KeyValue::new(name, value)));
        }
        let Some(logger) = self.events.as_ref().map(|events| events.logger(NAME)) else { return };
        let mut event = logger.create_log_record();
        let has_passed = field("decision") == "allow";
        event.set_event_name("gen_ai.evaluation.result");
        event.set_timestamp(std::time::SystemTime::now());
        event.add_attribute("gen_ai.evaluation.name", format!("receipts.{}", field("stage")));
        event.add_attribute("gen_ai.evaluation.score.label", if has_passed { "pass" } else { "fail" });
        event.add_attribute("gen_ai.evaluation.score.value", f64::from(u8::from(has_passed)));
        event.add_attributes(verdict.get("code").map(|code| ("gen_ai.evaluation.explanation", code.clone())));
        event.add_attributes(own);
        if let Some(parent) = parent {
            event.set_trace_context(parent.trace_id(), parent.span_id(), Some(parent.trace_flags()));
        }
        logger.emit(event);
    }
}

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Exporter {
    fn on_event(&self, event: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        if fields.0.get("message").is_some_and(|message| message == "verdict") {
            self.export(&fields.0);
        }
    }
}

#[derive(Default)]
struct Fields(BTreeMap<&'static str, String>);

impl tracing::field::Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name(), value.to_owned());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.0.insert(field.name(), format!("{value:?}"));
    }
}

/// The exporters' HTTP client, on our own TLS. They call it from threads that have no runtime.
#[derive(Debug)]
struct Sender;

#[async_trait::async_trait]
impl HttpClient for Sender {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let exchange = async {
            let client =
                Client::builder(TokioExecutor::new()).build(https::tls()?.wrap_connector(https::Connector));
            let mut request = request.map(Full::new);
            https::add_proxy_credentials(&mut request);
            let (head, body) = client.request(request).await?.into_parts();
            Ok(Response::from_parts(head, Limited::new(body, 1 << 20).collect().await?.to_bytes()))
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let sent: Result<_, HttpError> =
            runtime.block_on(async { tokio::time::timeout(EXPORT_TIME, exchange).await? });
        sent.inspect_err(
            |error| tracing::warn!(target: "tower_receipts", %error, "verdicts could not be exported"),
        )
    }
}
