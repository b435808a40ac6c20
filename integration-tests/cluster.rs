//! A PostgreSQL server of the test's own, on loopback, with TLS.

use std::{
    fs,
    net::TcpListener,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::PathBuf,
    process::Command,
};

pub(crate) struct Cluster {
    folder: tempfile::TempDir,
    port: u16,
}

impl Cluster {
    pub(crate) fn start() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let cluster = Self { folder: tempfile::tempdir().unwrap(), port };
        let (path, tls) =
            (cluster.folder.path(), rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap());
        fs::set_permissions(path, fs::Permissions::from_mode(0o777)).unwrap();
        cluster.run("initdb", "-D data -U postgres -A trust --no-sync");
        fs::write(path.join("ca.pem"), tls.cert.pem()).unwrap();
        fs::write(path.join("key.pem"), tls.signing_key.serialize_pem()).unwrap();
        cluster.run("install", "-m 600 key.pem data/server.key");
        let settings = format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\nssl = on\nssl_cert_file = '../ca.pem'\n"
        );
        fs::write(path.join("data/postgresql.auto.conf"), settings).unwrap();
        cluster.control("start");
        cluster
    }

    pub(crate) fn url(&self, user: &str) -> String {
        format!(
            "postgres://{user}@localhost:{}/postgres?sslrootcert={}/ca.pem",
            self.port,
            self.folder.path().display()
        )
    }

    pub(crate) fn control(&self, verb: &str) {
        self.run("pg_ctl", &format!("-D data -l log -w -m immediate {verb}"));
    }

    fn command(&self, program: &str, arguments: &str) -> Command {
        // Debian keeps the server's programs off the path.
        let installed = fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten()
            .flatten()
            .map(|version| version.path().join("bin").join(program));
        let program = installed.filter(|path| path.exists()).max().unwrap_or(PathBuf::from(program));
        // The server refuses to run as root.
        let mut command = Command::new("env");
        if fs::metadata(self.folder.path()).unwrap().uid() == 0 {
            command.args(["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]);
        }
        command.arg(program).args(arguments.split(' ')).current_dir(self.folder.path());
        command
    }

    fn run(&self, program: &str, arguments: &str) {
        let output = self.command(program, arguments).output().unwrap();
        assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        drop(self.command("pg_ctl", "-D data -w -m immediate stop").output());
    }
}
