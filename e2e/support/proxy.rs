//! Servers on loopback: a proxy to the API server that misbehaves on demand, and a plain mock.

use std::{convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, StreamExt};
use http::{Request, Response};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::watch,
};
use tokio_rustls::TlsAcceptor;

use super::Cluster;

pub type Reply = Response<UnsyncBoxBody<Bytes, kube::Error>>;

pub fn reply(code: u16, body: serde_json::Value) -> Reply {
    let body = Full::new(Bytes::from(body.to_string()))
        .map_err(|never| match never {})
        .boxed_unsync();
    Response::builder()
        .status(code)
        .header("content-type", "application/json")
        .body(body)
        .unwrap()
}

/// Returns the server's URL.
pub async fn serve<F: Future<Output = Reply> + Send + 'static>(
    handle: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            tokio::spawn(serve_connection(stream, handle.clone()));
        }
    });
    url
}

/// With the certificate of the cluster's API server.
pub fn serve_tls<F: Future<Output = Reply> + Send + 'static>(
    cluster: &Cluster,
    listener: TcpListener,
    handle: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
) {
    let certificate = CertificateDer::from_pem_file(cluster.path("serving.crt")).unwrap();
    let key = PrivateKeyDer::from_pem_file(cluster.path("serving.key")).unwrap();
    let config =
        ServerConfig::builder_with_provider(CryptoProvider::get_default().unwrap().clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key);
    let tls = TlsAcceptor::from(Arc::new(config.unwrap()));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let stream = tls.accept(stream).await.unwrap();
            tokio::spawn(serve_connection(stream, handle.clone()));
        }
    });
}

async fn serve_connection<F: Future<Output = Reply>>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    handle: impl Fn(Request<Incoming>) -> F,
) {
    let service = service_fn(|request| handle(request).map(Ok::<_, Infallible>));
    let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
    connection.await.ok();
}

/// A client of the API server that adds no credentials to what it is given.
pub fn upstream(cluster: &Cluster) -> kube::Client {
    let mut config = super::cluster::config(&cluster.path("kubeconfig"));
    config.auth_info = Default::default();
    super::cluster::Http::new(config).0
}

pub async fn pass_on(upstream: &kube::Client, request: Request<Incoming>) -> Reply {
    let (head, body) = request.into_parts();
    let body = body.collect().await;
    let body = body.map(|body| body.to_bytes()).unwrap_or_default();
    match upstream.send(Request::from_parts(head, body.into())).await {
        Ok(answer) => answer.map(BodyExt::boxed_unsync),
        Err(_) => reply(502, serde_json::Value::Null),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// Nothing more is sent, and nothing is closed. A connection that has gone silent stays so.
    Silence,
    /// Open streams end at once, and new requests hang until the fault is over.
    Stall,
    Code(u16),
    Delay(Duration),
}

pub struct Proxy {
    pub url: String,
    /// The fault, and the text that a URL must hold to suffer it.
    state: Arc<watch::Sender<(Fault, &'static str)>>,
    /// How many requests have suffered a fault.
    pub struck: Arc<watch::Sender<usize>>,
}

impl Proxy {
    pub async fn start(cluster: &Cluster) -> Self {
        let upstream = upstream(cluster);
        let state = Arc::new(watch::Sender::new((Fault::None, "")));
        let struck = Arc::new(watch::Sender::new(0));
        let shared = (state.clone(), struck.clone());
        let url = serve(move |request: Request<Incoming>| {
            let upstream = upstream.clone();
            let (state, struck) = shared.clone();
            let url = request.uri().to_string();
            let mut changes = state.subscribe();
            let target = url.clone();
            let stalls = move |&(fault, url_part): &(Fault, &str)| {
                fault == Fault::Stall && target.contains(url_part)
            };
            let fault = move || {
                let (fault, url_part) = *state.borrow();
                if url.contains(url_part) {
                    fault
                } else {
                    Fault::None
                }
            };
            async move {
                struck.send_modify(|count| *count += usize::from(fault() != Fault::None));
                match fault() {
                    Fault::None => {}
                    Fault::Silence => std::future::pending().await,
                    Fault::Stall => drop(changes.wait_for(|state| !stalls(state)).await),
                    Fault::Delay(delay) => tokio::time::sleep(delay).await,
                    Fault::Code(code) => {
                        return reply(
                            code,
                            serde_json::json!({"kind": "Status", "status": "Failure", "code": code, "message": "injected"}),
                        );
                    }
                }
                pass_on(&upstream, request).await.map(|body| {
                    let frames = BodyStream::new(body)
                        .map(Some)
                        .chain(futures::stream::iter([None]))
                        .filter_map(move |frame| {
                            let silent = fault() == Fault::Silence;
                            async move {
                                if silent {
                                    std::future::pending().await
                                } else {
                                    frame
                                }
                            }
                        });
                    let stalled = async move { drop(changes.wait_for(stalls).await) };
                    StreamBody::new(frames.take_until(stalled)).boxed_unsync()
                })
            }
        });
        Self {
            url: url.await,
            state,
            struck,
        }
    }

    pub fn set(&self, fault: Fault, url_part: &'static str) {
        self.struck.send_replace(0);
        self.state.send_replace((fault, url_part));
    }

    pub async fn has_struck(&self, times: usize) {
        super::until(true, async || *self.struck.borrow() >= times).await;
    }
}
