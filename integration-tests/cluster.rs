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
    fn empty() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let cluster = Self { folder: tempfile::tempdir().unwrap(), port };
        fs::set_permissions(cluster.folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        cluster
    }

    pub(crate) fn start() -> Self {
        let cluster = Self::empty();
        let port = cluster.port;
        let (path, tls) =
            (cluster.folder.path(), rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap());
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

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    /// Adds settings, and restarts with them.
    pub(crate) fn configure(&self, settings: &str) {
        self.add_settings(settings);
        self.control("restart");
    }

    fn add_settings(&self, settings: &str) {
        let file = self.path("data/postgresql.auto.conf");
        fs::write(&file, fs::read_to_string(&file).unwrap() + settings + "\n").unwrap();
    }

    /// A standby that follows this server.
    pub(crate) fn standby(&self) -> Self {
        let standby = Self::empty();
        standby.run(
            "pg_basebackup",
            &format!("-D data -R -h 127.0.0.1 -U postgres -p {} --no-sync -c fast", self.port),
        );
        fs::copy(self.path("ca.pem"), standby.path("ca.pem")).unwrap();
        standby.add_settings(&format!("port = {}", standby.port));
        standby.control("start");
        standby
    }

    /// Sends a signal to the server and to each of its processes.
    pub(crate) fn signal(&self, name: &str) {
        let server =
            fs::read_to_string(self.path("data/postmaster.pid")).unwrap().lines().next().unwrap().to_owned();
        let children = fs::read_to_string(format!("/proc/{server}/task/{server}/children")).unwrap();
        // A child may have ended since.
        Command::new("sh").args(["-c", &format!("kill -{name} {server} {children}")]).status().unwrap();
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

    pub(crate) fn run(&self, program: &str, arguments: &str) {
        let output = self.command(program, arguments).output().unwrap();
        assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        drop(self.command("pg_ctl", "-D data -w -m immediate stop").output());
    }
}
