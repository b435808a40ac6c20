//! Writing files so that nobody reads what they should not, or half of one.

use std::{fs, io, path::Path};

/// Creates a file that does not exist yet, readable by its owner alone.
pub(crate) fn create_private(path: &Path) -> io::Result<fs::File> {
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}

/// Who may read a file that is new.
#[cfg(feature = "sqlite")]
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Readers {
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command line writes reports"))]
    Anyone,
    Owner,
}

/// Writes a file in one step, so that a crash or a full disk leaves the old one whole.
///
/// A link stays a link, and a file keeps its owner and its mode. A device or a pipe is only written to.
#[cfg(feature = "sqlite")]
pub(crate) fn replace_file(path: &Path, text: &str, readers: Readers) -> io::Result<()> {
    use io::Write;

    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return fs::write(path, text);
    }
    let path = if old.is_some() { path.canonicalize()? } else { path.to_owned() };
    let partial = path.with_added_extension(format!("{}.partial", std::process::id()));
    // A process with the same id may have crashed here.
    drop(fs::remove_file(&partial));
    let write = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let is_private = old.is_some() || readers == Readers::Owner;
        let mut file = if is_private { create_private(&partial)? } else { fs::File::create(&partial)? };
        file.write_all(text.as_bytes())?;
        if let Some(old) = &old {
            // Only root may give a file away, and anyone else's file is theirs to keep.
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                drop(fchown(&file, Some(old.uid()), Some(old.gid())));
            }
            file.set_permissions(old.permissions())?;
        }
        file.sync_all()?;
        fs::rename(&partial, &path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&partial)))
}

/// What tells the file at `path` from one that replaces it. Only Unix lets a file be deleted or replaced while it is open.
#[cfg(all(unix, feature = "sqlite"))]
pub(crate) fn identity(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

#[cfg(all(not(unix), feature = "sqlite"))]
pub(crate) fn identity(_: &Path) -> Option<(u64, u64)> {
    None
}
