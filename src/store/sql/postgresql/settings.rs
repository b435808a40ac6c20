//! Connection strings as psql takes them: a URL or `key=value` pairs, then `PG*` variables, then the password file.

use std::{collections::BTreeMap, net::IpAddr, path::PathBuf, sync::LazyLock};

use percent_encoding::percent_decode_str;
use regex::Regex;
use tokio_postgres::Config;

use crate::store::{Access, StoreError, StoreResult};

const VARIABLES: [(&str, &str); 16] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("sslmode", "PGSSLMODE"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslrootcert", "PGSSLROOTCERT"),
];
/// A dead host must be given up soon enough for the next to be tried within one job's time.
const DEFAULTS: [(&str, &str); 4] = [
    ("connect_timeout", "3"),
    ("keepalives_idle", "15"),
    ("tcp_user_timeout", "15"),
    ("application_name", "tower-receipts"),
];
/// Those that the driver does not take, and that are applied here.
const OURS: [&str; 5] = ["passfile", "sslcert", "sslkey", "sslrootcert", "fallback_application_name"];
/// Those that the driver cannot do otherwise than this.
const FIXED: [(&str, &[&str]); 4] = [
    ("client_encoding", &["utf8", "utf-8", "auto"]),
    ("gssencmode", &["disable", "prefer"]),
    ("sslcompression", &["0"]),
    ("sslsni", &["1"]),
];
const DEFAULT_SOCKETS: &str = "/var/run/postgresql,/tmp";

static PAIR: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^\s*([a-z_]+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s'\\])*))").ok());

/// Whether `text` names a PostgreSQL database, and not a file.
pub(crate) fn is_connection_string(text: &str) -> bool {
    let first_key = text.split_once('=').map_or("", |(key, _)| key.trim());
    after_the_scheme(text).is_some()
        || VARIABLES.iter().any(|(key, _)| *key == first_key)
        || first_key == "service"
}

fn after_the_scheme(text: &str) -> Option<&str> {
    text.strip_prefix("postgres://").or_else(|| text.strip_prefix("postgresql://"))
}

/// By libpq's names. No error quotes a value, which may be a password.
pub(super) struct Settings(BTreeMap<String, String>);

impl Settings {
    pub(super) fn read(text: &str, variable: impl Fn(&str) -> Option<String>) -> StoreResult<Self> {
        let pairs = after_the_scheme(text).map_or_else(|| keyword_pairs(text), url_pairs)?;
        let mut settings = Self(pairs.into_iter().filter(|(_, value)| !value.is_empty()).collect());
        for (key, name) in VARIABLES {
            settings.default_to(key, variable(name));
        }
        // The address is then also the name that the server's certificate must have.
        let host = settings.get("hostaddr").unwrap_or(DEFAULT_SOCKETS).to_owned();
        settings.default_to("host", Some(host));
        settings.default_to("user", variable("USER"));
        settings.default_to("application_name", settings.get("fallback_application_name").map(str::to_owned));
        for (key, value) in DEFAULTS {
            settings.default_to(key, Some(value.to_owned()));
        }
        let home = variable("HOME").map(|home| PathBuf::from(home).join(".pgpass"));
        let passwords = settings.get("passfile").map(PathBuf::from).or(home);
        let passwords = passwords.and_then(|path| std::fs::read_to_string(path).ok());
        settings.default_to("password", passwords.and_then(|file| settings.password_in(&file)));
        Ok(settings)
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    fn default_to(&mut self, key: &str, value: Option<String>) {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            self.0.entry(key.to_owned()).or_insert(value);
        }
    }

    fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        self.get(key).into_iter().flat_map(|items| items.split(','))
    }

    /// Each line is `host:port:database:user:password`, where `*` stands for any.
    fn password_in(&self, file: &str) -> Option<String> {
        let user = self.get("user").unwrap_or_default();
        let hosts = self.list("host").map(|host| if host.starts_with('/') { "localhost" } else { host });
        let ports = self
            .get("port")
            .unwrap_or("5432")
            .split(',')
            .map(|port| if port.is_empty() { "5432" } else { port });
        let wanted: [Vec<&str>; 4] =
            [hosts.collect(), ports.collect(), vec![self.get("dbname").unwrap_or(user)], vec![user]];
        file.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
            let fields = split_unescaped(line, Some(':'));
            let fits =
                |(field, wanted): (&String, &Vec<&str>)| field == "*" || wanted.contains(&field.as_str());
            if fields.iter().zip(&wanted).all(fits) { fields.get(4).cloned() } else { None }
        })
    }

    fn is_on_this_machine(&self) -> bool {
        let is_local = |host: &str| {
            host.starts_with('/')
                || host == "localhost"
                || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
        };
        self.list("host").chain(self.list("hostaddr")).all(is_local)
    }

    /// Unless `sslmode` says otherwise, TLS is required for every host but this machine.
    pub(super) fn config(&self, access: Access) -> StoreResult<Config> {
        let wants_tls =
            self.get("sslrootcert").or(self.get("sslcert")).is_some() || !self.is_on_this_machine();
        let ssl_mode = match self.get("sslmode") {
            None if wants_tls => "require",
            None | Some("disable") => "disable",
            Some("allow" | "prefer") => "prefer",
            Some("require" | "verify-ca" | "verify-full") => "require",
            Some(_) => {
                return Err(StoreError::new(
                    "`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full",
                ));
            }
        };
        let target = match (self.get("target_session_attrs"), access) {
            (None, Access::ReadWrite) | (Some("primary"), _) => "read-write",
            (None, Access::ReadOnly | Access::LedgerOnly) | (Some("prefer-standby"), _) => "any",
            (Some("standby"), _) => "read-only",
            (Some(other), _) => other,
        };
        let is_for_the_driver = |(key, value): &(&str, &str)| {
            let is_fixed =
                |(name, values): &(&str, &[&str])| name == key && values.contains(&&*value.to_lowercase());
            !OURS.contains(key) && !FIXED.iter().any(is_fixed)
        };
        let mut pairs: BTreeMap<&str, &str> = self
            .0
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
            .filter(is_for_the_driver)
            .collect();
        pairs.extend([("sslmode", ssl_mode), ("target_session_attrs", target)]);
        pairs.extend(self.get("keepalives_count").map(|count| ("keepalives_retries", count)));
        pairs.remove("keepalives_count");
        let quoted = |(key, value): (&str, &str)| {
            format!("{key}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"))
        };
        pairs.into_iter().map(quoted).collect::<String>().parse().map_err(|error: tokio_postgres::Error| {
            StoreError(format!(
                "{error}: {}",
                std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default()
            ))
        })
    }
}

/// `user:password@host:port,host:port/database?key=value`, each part of which is optional.
fn url_pairs(url: &str) -> StoreResult<Vec<(String, String)>> {
    let (url, query) = url.split_once('?').unwrap_or((url, ""));
    let (account, place) = url.rsplit_once('@').unwrap_or(("", url));
    let (user, password) = account.split_once(':').unwrap_or((account, ""));
    let (servers, database) = place.split_once('/').unwrap_or((place, ""));
    let mut hosts = Vec::new();
    let mut ports = Vec::new();
    for server in servers.split(',') {
        let (host, port) =
            server.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((server, ""));
        hosts.push(host.trim_matches(['[', ']']));
        ports.push(port);
    }
    let hosts = hosts.join(",");
    let ports = if ports.iter().all(|port| port.is_empty()) { String::new() } else { ports.join(",") };
    let mut pairs = vec![
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        pairs.push(match pair.split_once('=') {
            Some(("ssl", "true")) => ("sslmode", "require"),
            Some(pair) => pair,
            None => return Err(StoreError::new("a parameter of the database's URL has no `=`")),
        });
    }
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Ok(pairs.into_iter().map(|(key, value)| (decode(key), decode(value))).collect())
}

fn keyword_pairs(mut text: &str) -> StoreResult<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    while !text.trim().is_empty() {
        let found = PAIR.as_ref().and_then(|pair| pair.captures(text));
        let found = found.ok_or_else(|| {
            StoreError::new("the connection's settings must be `key=value` or `key='value'`")
        })?;
        let (whole, [key, value]) = found.extract();
        pairs.push((key.to_owned(), split_unescaped(value, None).concat()));
        text = text.get(whole.len()..).unwrap_or_default();
    }
    Ok(pairs)
}

/// A backslash makes the next character an ordinary one.
fn split_unescaped(text: &str, separator: Option<char>) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => field.extend(characters.next()),
            _ if Some(character) == separator => fields.push(std::mem::take(&mut field)),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

    use super::*;

    fn settings(text: &str) -> Settings {
        Settings::read(text, |_| None).unwrap()
    }

    fn config(text: &str) -> Config {
        settings(text).config(Access::ReadWrite).unwrap()
    }

    #[test]
    fn a_url_and_its_keywords_mean_the_same() {
        assert_eq!(
            config("postgresql://ann:it%27s%20me@a:1,[::1]:2/books?sslmode=prefer&gssencmode=disable"),
            config(r"host=a,::1 port = 1,2 user=ann password='it\'s me' dbname=books sslmode=allow"),
        );
        assert_eq!(config("postgres://a,b:2").get_hosts(), [Host::Tcp("a".into()), Host::Tcp("b".into())]);
        assert_eq!(config("postgres://a,b:2").get_ports(), [5432, 2]);
    }

    #[test]
    fn the_path_of_a_certificate_is_percent_decoded() {
        assert_eq!(
            settings("postgres://a?sslrootcert=%2Fmy%20ca.pem").get("sslrootcert"),
            Some("/my ca.pem")
        );
    }

    #[test]
    fn tls_is_off_by_default_only_for_this_machine() {
        for (text, mode) in [
            ("postgres://localhost/a", SslMode::Disable),
            ("postgres:///a", SslMode::Disable),
            ("postgres:///a?hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://localhost/a?hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://db.example/a", SslMode::Require),
        ] {
            assert_eq!(config(text).get_ssl_mode(), mode, "{text}");
        }
    }

    #[test]
    fn a_gate_looks_for_the_primary() {
        for text in ["postgres://a,b", "postgres://a,b?target_session_attrs=primary"] {
            assert_eq!(config(text).get_target_session_attrs(), TargetSessionAttrs::ReadWrite);
        }
    }

    #[test]
    fn the_password_comes_from_the_string_then_the_environment_then_the_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "# note\r\nother:*:*:*:wrong\r\ndb:5432:*:ann:in\\:file\r\n").unwrap();
        let password =
            |account: &str, variable: Option<&str>| {
                let url = format!("postgres://{account}@db/books?passfile={}", file.path().display());
                let settings = Settings::read(&url, |name| {
                    if name == "PGPASSWORD" { variable.map(str::to_owned) } else { None }
                });
                settings.unwrap().get("password").map(str::to_owned)
            };
        assert_eq!(password("ann:own", Some("variable")).unwrap(), "own");
        assert_eq!(password("ann", Some("variable")).unwrap(), "variable");
        assert_eq!(password("ann", None).unwrap(), "in:file");
        assert_eq!(password("bo", None), None);
    }

    #[test]
    fn a_setting_that_cannot_be_honoured_is_named_and_the_password_is_not() {
        let error =
            settings("host=a password=hunter2 gssencmode=require").config(Access::ReadWrite).unwrap_err().0;
        assert!(error.contains("gssencmode") && !error.contains("hunter2"), "{error}");
    }
}
