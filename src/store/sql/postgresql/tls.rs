//! TLS to PostgreSQL. Wherever it is required, the server's certificate and name are verified.

use std::sync::Arc;

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::settings::Settings;
use crate::store::{StoreError, StoreResult};

pub(super) fn connector(settings: &Settings, mode: SslMode) -> StoreResult<MakeRustlsConnect> {
    #[allow(deprecated, reason = "ring needs only a C compiler; it lacks post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let any_server = Arc::new(AnyServer(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(StoreError::new)?;
    let builder = match settings.get("sslrootcert") {
        None if mode != SslMode::Require => builder.dangerous().with_custom_certificate_verifier(any_server),
        None | Some("system") => {
            builder.with_root_certificates(roots(rustls_native_certs::load_native_certs().certs))
        }
        Some(path) => builder.with_root_certificates(roots(certificates(path)?)),
    };
    let config = match (settings.get("sslcert"), settings.get("sslkey")) {
        (None, None) => builder.with_no_client_auth(),
        (Some(certificate), Some(key)) => {
            let key =
                PrivateKeyDer::from_pem_file(key).map_err(|error| StoreError(format!("{key}: {error}")))?;
            builder.with_client_auth_cert(certificates(certificate)?, key).map_err(StoreError::new)?
        }
        _ => return Err(StoreError::new("give both `sslcert` and `sslkey`")),
    };
    Ok(MakeRustlsConnect::new(config))
}

fn certificates(path: &str) -> StoreResult<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    read.map_err(|error| StoreError(format!("{path}: {error}")))
}

fn roots(certificates: Vec<CertificateDer<'static>>) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    roots
}

/// For `sslmode=prefer`, which would go without TLS rather than fail, and so has no use for a verified name.
#[derive(Debug)]
struct AnyServer(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
