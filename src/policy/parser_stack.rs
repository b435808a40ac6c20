//! A thread with room for CEL's parser, which recurses deeply when it is built without optimisation.

use std::{
    cell::Cell,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
};

const STACK_BYTES: usize = 64 << 20;

thread_local! {
    static HAS_ROOM: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` on such a thread. Starting one costs more than a small pack, so work that compiles many should share one.
///
/// Fails if the thread cannot start, or if `work` panics.
pub(crate) fn with_parser_stack<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    let ended = if HAS_ROOM.get() {
        catch_unwind(AssertUnwindSafe(work))
    } else {
        let marked = || {
            HAS_ROOM.set(true);
            work()
        };
        let parser = thread::Builder::new().stack_size(STACK_BYTES);
        thread::scope(|scope| parser.spawn_scoped(scope, marked).map(|running| running.join()))?
    };
    ended.map_err(|_| io::Error::other("a condition does not parse"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_work_shares_one_thread() {
        let own_id = || thread::current().id();
        let (outer, inner) = with_parser_stack(|| (own_id(), with_parser_stack(own_id).unwrap())).unwrap();
        assert!(outer == inner && outer != own_id());
    }
}
