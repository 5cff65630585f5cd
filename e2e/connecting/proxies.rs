//! Proxies, named in the environment or by `proxy-url`.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
};

use super::*;

/// An HTTP and SOCKS5 proxy that leads to the cluster, whatever it is asked for.
struct Tunnel {
    address: String,
    /// How each connection began.
    openings: Arc<Mutex<Vec<String>>>,
}

impl Tunnel {
    async fn start(cluster: &Cluster) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let openings = Arc::new(Mutex::new(Vec::new()));
        let (server, seen) = (cluster.server.replace("https://", ""), openings.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let mut client = BufReader::new(client);
                let opening = open(&mut client).await.unwrap_or_default();
                seen.lock().push(opening);
                let mut server = TcpStream::connect(&server).await.unwrap();
                tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await });
            }
        });
        Self { address, openings }
    }

    /// The opening of kubectl's first connection and of ours, if they came this way.
    #[track_caller]
    fn used_by_each(
        &self,
        cluster: &Cluster,
        kubeconfig: &str,
        environment: Environment<'_>,
    ) -> [Option<String>; 2] {
        [kubectls_user, our_user].map(|user| {
            assert_eq!(user(cluster, kubeconfig, environment), JANE);
            self.openings.lock().drain(..).next()
        })
    }
}

async fn open(client: &mut BufReader<TcpStream>) -> std::io::Result<String> {
    if client.fill_buf().await?.starts_with(&[5]) {
        // A greeting with one method, and then a request for an IPv4 address.
        client.read_exact(&mut [0; 3]).await?;
        client.write_all(&[5, 0]).await?;
        client.read_exact(&mut [0; 10]).await?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
        return Ok("SOCKS5".into());
    }
    let mut head = String::new();
    while client.read_line(&mut head).await? > 2 {}
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    Ok(head)
}

/// The environment's proxy is never used for 127.0.0.1. 0.0.0.0 is this machine too.
fn seemingly_remote(cluster: &Cluster, token: &str, proxy_url: Option<&str>) -> String {
    let server = cluster.server.replace("127.0.0.1", "0.0.0.0");
    let mut config = cluster.kubeconfig_of(&server, json!({"token": token}));
    config["clusters"][0]["cluster"]["tls-server-name"] = "localhost".into();
    config["clusters"][0]["cluster"]["proxy-url"] = proxy_url.into();
    cluster.file(&config.to_string())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_environments_proxy_is_used_when_kubectl_uses_it() {
    let (cluster, token) = with_jane().await;
    let tunnel = Tunnel::start(&cluster).await;
    let url = format!("http://{}", tunnel.address);
    let proxy = ("HTTPS_PROXY", url.as_str());
    let with_port = cluster.server.replace("https://127.0.0.1", "0.0.0.0");
    let remote = seemingly_remote(&cluster, &token, None);
    let cases: [(Environment<'_>, bool); 11] = [
        (&[proxy], true),
        (&[("https_proxy", &url)], true),
        (&[("HTTPS_PROXY", &tunnel.address)], true),
        (&[("HTTP_PROXY", &url), ("ALL_PROXY", &url)], false),
        (&[proxy, ("NO_PROXY", "0.0.0.0")], false),
        (&[proxy, ("no_proxy", ".example.com, 0.0.0.0/8,")], false),
        (&[proxy, ("NO_PROXY", "*")], false),
        (&[proxy, ("NO_PROXY", &with_port)], false),
        (&[proxy, ("NO_PROXY", "0.0.0.0:1")], true),
        (&[proxy, ("NO_PROXY", "<local>,,*.example.com")], true),
        (&[("HTTPS_PROXY", "")], false),
    ];
    for (environment, is_used) in cases {
        let used = tunnel.used_by_each(&cluster, &remote, environment);
        assert_eq!(
            used.map(|opening| opening.is_some()),
            [is_used; 2],
            "{environment:?}"
        );
    }
    let local = cluster.kubeconfig(&cluster.server, &token);
    assert_eq!(
        tunnel.used_by_each(&cluster, &local, &[proxy]),
        [None, None]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn proxy_url_is_used_whatever_the_environment_says() {
    let (cluster, token) = with_jane().await;
    let tunnel = Tunnel::start(&cluster).await;
    for (start, sign) in [
        ("http://", "CONNECT 0.0.0.0:"),
        ("http://me:p%40ss@", "Basic bWU6cEBzcw=="),
        ("socks5://", "SOCKS5"),
    ] {
        let kubeconfig = seemingly_remote(
            &cluster,
            &token,
            Some(&format!("{start}{}", tunnel.address)),
        );
        for opening in tunnel.used_by_each(&cluster, &kubeconfig, &[("NO_PROXY", "*")]) {
            assert!(
                opening
                    .as_ref()
                    .is_some_and(|opening| opening.contains(sign)),
                "{sign}: {opening:?}"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_proxy_that_fails_is_named_without_its_password() {
    let (cluster, token) = with_jane().await;
    let closed = format!("127.0.0.1:{}", cluster::free_port());
    for (scheme, cause) in [("http", closed.as_str()), ("ftp", "proxy-url")] {
        let kubeconfig = seemingly_remote(
            &cluster,
            &token,
            Some(&format!("{scheme}://me:hunter2@{closed}")),
        );
        let failed = ask(&cluster, &kubeconfig, &[]);
        assert_refused(&failed, cause);
        assert!(!failed.err.contains("hunter2"), "{failed:#?}");
    }
}
