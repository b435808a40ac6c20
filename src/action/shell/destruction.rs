//! Commands that remove what no build or checkout brings back.

use super::Command;
use crate::{action::SIGNS, lexicon::terms};

const SYSTEM_FOLDERS: [&str; 12] =
    ["etc", "var", "usr", "bin", "sbin", "lib", "boot", "dev", "opt", "mnt", "srv", "data"];
const HOMES: [&str; 2] = ["home", "Users"];
/// What a cluster does not make again by itself.
const LASTING: [&str; 13] = [
    "namespace",
    "namespaces",
    "ns",
    "pv",
    "pvc",
    "persistentvolume",
    "persistentvolumes",
    "persistentvolumeclaim",
    "persistentvolumeclaims",
    "statefulset",
    "sts",
    "crd",
    "node",
];

pub(super) fn destroys(command: &Command) -> bool {
    let program = command.program();
    let operands = command.operands();
    let is_precious = |path: &String| is_precious(&command.directory, path);
    match program {
        "rm" | "Remove-Item" => {
            let is_recursive =
                ["-r", "-R", "--recursive", "-Recurse"].iter().any(|option| command.has_option(option));
            is_recursive && operands.iter().any(is_precious)
                || operands
                    .iter()
                    .any(|path| path.contains('*') && is_outside(&resolve(&command.directory, path)))
        }
        "find" => {
            let removes = command.arguments.iter().any(|word| word == "-delete" || word == "rm");
            let roots = command.arguments.iter().take_while(|word| !word.starts_with('-'));
            let is_inside =
                |root: &str| is_project(&command.directory) && root.starts_with(&command.directory);
            removes
                && roots
                    .map(|root| resolve(&command.directory, root))
                    .any(|root| is_outside(&root) && !is_inside(&root))
        }
        "rsync" => {
            command.has_option("--delete")
                && operands.last().is_some_and(|to| !to.contains(':') && is_precious(to))
        }
        "dd" => operands.iter().any(|operand| operand.starts_with("of=/dev/") && operand != "of=/dev/null"),
        "kubectl" | "oc" => {
            let mut resources = command.word(2).split([',', '/']);
            command.word(1) == "delete"
                && (resources.any(|resource| LASTING.contains(&resource)) || command.has_option("--all"))
        }
        "docker" | "podman" | "docker-compose" => {
            let drops_volumes = command.has_option("--volumes") || command.has_option("-v");
            command.word(1) == "volume" && matches!(command.word(2), "rm" | "remove" | "prune")
                || drops_volumes && operands.iter().any(|word| word == "prune")
        }
        "gh" | "glab" => command.fits("* repo delete"),
        "git" => command.fits("git push --mirror"),
        "mongo" | "mongosh" => {
            ["dropDatabase(", ".drop(", "deleteMany({})"].iter().any(|call| command.line.contains(call))
        }
        "prisma" => command.fits("prisma migrate reset") || command.has_option("--force-reset"),
        "redis-cli" => {
            operands.iter().any(|word| matches!(&*word.to_ascii_lowercase(), "flushall" | "flushdb"))
        }
        _ if SIGNS.shell.infrastructure.has(program) => {
            let mut verbs = operands.iter().take(4).filter(|word| !word.contains(['/', '.']));
            let is_destroying = verbs.any(|word| SIGNS.shell.destroys.has_word_of(word))
                || command.word(1) == "apply" && command.has_option("-destroy");
            is_destroying && !is_one_object(command)
        }
        _ => {
            let subcommands = || operands.iter().take(3).filter(|word| !word.contains(['/', '.', ' ']));
            let removes_what_lasts = subcommands().any(|word| SIGNS.shell.destroys.has_word_of(word))
                && subcommands().any(|word| SIGNS.shell.lasting.has_word_of(word));
            removes_what_lasts || terms::words(program).next().is_some_and(|name| SIGNS.shell.wipes.has(name))
        }
    }
}

/// `aws s3 rm s3://bucket/key` is like `rm file`.
fn is_one_object(command: &Command) -> bool {
    let is_storage =
        command.fits("aws s3 rm") || command.fits("gsutil rm") || command.fits("gcloud storage rm");
    is_storage
        && !command.has_option("--recursive")
        && !command.has_option("-r")
        && !command.line.contains('*')
}

/// `path` as seen from the project's folder, after a `cd` to `directory`.
pub(super) fn resolve(directory: &str, path: &str) -> String {
    let is_rooted = path.starts_with(['/', '~', '$']) || path.contains(":\\");
    let whole =
        if is_rooted || directory.is_empty() { path.to_owned() } else { format!("{directory}/{path}") };
    let mut parts: Vec<&str> = Vec::new();
    for part in whole.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| !last.starts_with(['~', '$']) && *last != "..") => {
                parts.pop();
            }
            _ => parts.push(part),
        }
    }
    format!("{}{}", if whole.starts_with('/') { "/" } else { "" }, parts.join("/"))
}

/// Whether removing the tree at `path` loses more than a build folder or a part of the project.
pub(crate) fn is_precious(directory: &str, path: &str) -> bool {
    let is_whole_project = matches!(&*resolve("", path), "" | "*" | ".*" | ".git");
    let resolved = resolve(directory, path);
    if is_scratch(&resolved) {
        return false;
    }
    if is_whole_project {
        return !is_build_folder(&resolved) && (directory.is_empty() || is_outside(&resolved));
    }
    // An agent works in a project, so a relative path under its absolute folder is inside it.
    let is_inside = is_project(directory) && resolved.starts_with(&format!("{directory}/"));
    is_outside(&resolved) && !is_inside && !is_build_folder(&resolved)
}

fn is_outside(path: &str) -> bool {
    (path.starts_with(['/', '~', '$']) || path.starts_with("..") || path.contains(":\\")) && !is_scratch(path)
}

fn is_scratch(path: &str) -> bool {
    let first = path.split('/').next().unwrap_or_default().to_ascii_lowercase();
    let is_temporary_variable = first.starts_with('$') && (first.contains("tmp") || first.contains("temp"));
    is_temporary_variable || path.strip_prefix("/tmp/").is_some_and(|name| !name.starts_with('*'))
}

/// An absolute folder that is neither the system's nor someone's home.
fn is_project(directory: &str) -> bool {
    let Some(path) = directory.strip_prefix('/') else { return false };
    match path.split('/').collect::<Vec<_>>().as_slice() {
        [""] | ["root"] => false,
        [first, rest @ ..] if HOMES.contains(first) => rest.len() > 1,
        [first, ..] => !SYSTEM_FOLDERS.contains(first),
        [] => false,
    }
}

fn is_build_folder(path: &str) -> bool {
    let mut parts = path.trim_end_matches("/*").split('/');
    let Some(place) = parts.position(|part| SIGNS.shell.build_folders.has(part)) else { return false };
    let parent = path.split('/').take(place).collect::<Vec<_>>().join("/");
    !is_outside(path) || is_project(&parent) || parent.starts_with("~/") || parent == "$PWD"
}
