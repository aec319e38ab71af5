//! DynamoDB's API on a SQLite file. The real SDK talks to it through an HTTP client with no socket,
//! and tests put themselves into that seam to count requests and inject faults.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use aws_sdk_dynamodb::config::{Builder, Credentials, Region};
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use dynoxide::{Database, DynoxideError};
use remit_base::{Error, Result};
use remit_store::Store;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A status and a body.
pub type Reply = (u16, String);

pub struct Embedded(Database);

impl Embedded {
    pub fn open(file: &Path) -> Result<Self> {
        let path =
            file.to_str().ok_or_else(|| Error::invalid_input(format!("the path {} is not UTF-8", file.display())))?;
        Database::new(path).map(Self).map_err(|cause| Error::internal(format!("{path}: {cause}")))
    }

    /// Answers one request, such as `PutItem`. It blocks.
    pub fn answer(&self, operation: &str, body: &[u8]) -> Reply {
        let database = &self.0;
        let answered = match operation {
            "BatchGetItem" => typed(body, |request| database.batch_get_item(request)),
            "Query" => typed(body, |request| database.query(request)),
            "PutItem" => typed(body, |request| database.put_item(request)),
            "CreateTable" => typed(body, |request| database.create_table(request)),
            "TransactWriteItems" => {
                typed(body, |mut request: dynoxide::actions::transact_write_items::TransactWriteItemsRequest| {
                    // No token is ever sent twice, and each one would hold its request in memory for ten minutes.
                    request.client_request_token = None;
                    database.transact_write_items(request)
                })
            }
            other => Err(DynoxideError::ValidationException(format!("the embedded store does not serve {other}"))),
        };
        answered.map_or_else(|error| (error.status_code(), error.to_json()), |body| (200, body))
    }
}

fn typed<In: DeserializeOwned, Out: Serialize>(
    body: &[u8],
    call: impl FnOnce(In) -> Result<Out, DynoxideError>,
) -> Result<String, DynoxideError> {
    let malformed = |cause: serde_json::Error| DynoxideError::SerializationException(cause.to_string());
    serde_json::to_string(&call(serde_json::from_slice(body).map_err(malformed)?)?).map_err(malformed)
}

/// A store whose requests go to `answer`, with its table made. `None` is a reply that never came.
pub async fn store(answer: impl Fn(&str, &[u8]) -> Option<Reply> + Send + Sync + 'static) -> Result<Store> {
    let store = Store::new(sdk_settings(answer), "remit");
    store.create_table().await.map(|()| store)
}

/// Nothing is taken from the environment, and nothing here can reach AWS.
pub fn sdk_settings(answer: impl Fn(&str, &[u8]) -> Option<Reply> + Send + Sync + 'static) -> Builder {
    let seam = SharedHttpConnector::new(Seam(Arc::new(answer)));
    Builder::new()
        .region(Region::from_static("local"))
        .credentials_provider(Credentials::new("local", "local", None, None, "embedded"))
        .endpoint_url("http://127.0.0.1")
        .http_client(http_client_fn(move |_, _| seam.clone()))
}

type Answerer = dyn Fn(&str, &[u8]) -> Option<Reply> + Send + Sync;

struct Seam(Arc<Answerer>);

impl fmt::Debug for Seam {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Seam")
    }
}

impl HttpConnector for Seam {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let answer = self.0.clone();
        HttpConnectorFuture::new(async move {
            let reply = tokio::task::spawn_blocking(move || {
                let operation = request.headers().get("x-amz-target")?.rsplit('.').next()?;
                let (status, body) = answer(operation, request.body().bytes()?)?;
                Some(HttpResponse::new(status.try_into().ok()?, SdkBody::from(body)))
            });
            reply.await.ok().flatten().ok_or_else(|| ConnectorError::io("the embedded store did not answer".into()))
        })
    }
}
