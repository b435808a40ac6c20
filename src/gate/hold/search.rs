//! A page of the holds that match a search. Its cost follows the size of the page, and not that of the store.

use super::{
    index::{ANY, List, by_amount, rank_of_time, role_term, term},
    queue::Holds,
    reviewer::Reviewer,
    state::Hold,
};
use crate::store::{Posting, Postings, StoreResult};

/// How many postings are read at a time.
const BATCH: usize = 64;
/// After this many holds that do not match, a page ends early.
const MAX_PASSED_OVER: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    /// By the list's own time.
    Earliest,
    Latest,
    Largest,
}

#[derive(Clone, Debug)]
pub(crate) struct Search<'a> {
    pub list: List,
    /// A hold must have them all.
    pub terms: Vec<String>,
    /// Only the holds that they may see.
    pub reviewer: Option<&'a Reviewer>,
    pub order: Order,
    /// The `next` of the page before.
    pub after: Option<i64>,
    pub limit: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Found {
    pub holds: Vec<Hold>,
    /// Where to go on, if there may be more.
    pub next: Option<i64>,
}

/// The next postings under any of some terms.
struct PostingBatch {
    postings: Vec<Posting>,
    is_the_end: bool,
}

impl Search<'_> {
    /// The ways to come across every match. Each is some terms, of which a match has at least one.
    fn ways(&self) -> Vec<Vec<String>> {
        let visible: Vec<String> = match self.reviewer {
            Some(reviewer) => reviewer.roles.iter().map(String::as_str).chain([ANY]).map(role_term).collect(),
            None => vec![ANY.to_owned()],
        };
        if self.order == Order::Largest {
            return vec![visible.iter().map(|name| by_amount(name)).collect()];
        }
        self.terms.iter().map(|name| vec![name.clone()]).chain([visible]).collect()
    }

    fn matches(&self, hold: &Hold) -> bool {
        let terms = hold.terms();
        hold.list() == self.list
            && self.reviewer.is_none_or(|reviewer| reviewer.has_any(&hold.audience(&hold.readers)))
            && self.terms.iter().all(|name| terms.contains(name))
    }

    fn is_descending(&self) -> bool {
        self.order != Order::Earliest
    }

    /// How far a stretch gets. The way that gets furthest has the fewest holds to pass over.
    fn reach(&self, stretch: &PostingBatch) -> (bool, i64) {
        let last = stretch.postings.last().map_or(0, |posting| posting.rank);
        match (stretch.is_the_end, self.is_descending()) {
            (true, _) => (true, -(stretch.postings.len() as i64)),
            (false, true) => (false, -last),
            (false, false) => (false, last),
        }
    }
}

impl Holds<'_> {
    pub(crate) async fn search(self, search: &Search<'_>) -> StoreResult<Found> {
        if search.list == List::History {
            self.expire_overdue().await?;
        }
        let start = match (search.list, search.order) {
            (List::Queue, Order::Earliest) => rank_of_time(self.0.now().as_microsecond()),
            (_, Order::Earliest) => -1,
            _ => i64::MAX,
        };
        let mut beyond = search.after.unwrap_or(start);
        let mut holds = Vec::new();
        let mut passed_over = 0;
        loop {
            let mut stretches = Vec::new();
            for names in search.ways() {
                stretches.push(self.stretch(search, &names, beyond).await?);
            }
            let Some(stretch) = stretches.into_iter().max_by_key(|stretch| search.reach(stretch)) else {
                break;
            };
            for Posting { rank, hold } in stretch.postings {
                let is_full = holds.len() >= search.limit || passed_over >= MAX_PASSED_OVER;
                if is_full && rank != beyond {
                    return Ok(Found { holds, next: Some(beyond) });
                }
                beyond = rank;
                match self.get(&hold).await? {
                    Some(hold) if search.matches(&hold) => holds.push(hold),
                    _ => passed_over += 1,
                }
            }
            if stretch.is_the_end {
                break;
            }
        }
        Ok(Found { holds, next: None })
    }

    /// The latest pending holds of this caller's conversation.
    #[cfg(feature = "cli")]
    pub(in crate::gate) async fn pending_in(
        self,
        caller: Option<&str>,
        conversation: &str,
    ) -> StoreResult<Vec<Hold>> {
        const LIMIT: usize = 8;
        let terms = vec![super::index::thread_term(caller, conversation)];
        let search = Search {
            list: List::Queue,
            terms,
            reviewer: None,
            order: Order::Latest,
            after: None,
            limit: LIMIT,
        };
        Ok(self.search(&search).await?.holds)
    }

    async fn stretch(self, search: &Search<'_>, names: &[String], beyond: i64) -> StoreResult<PostingBatch> {
        let store = &*self.0.store;
        let is_descending = search.is_descending();
        let mut postings = Vec::new();
        let mut is_the_end = true;
        for name in names {
            let which = Postings { term: term(store, search.list, name), beyond, is_descending };
            let found = store.postings(which, BATCH).await?;
            is_the_end &= found.len() < BATCH;
            postings.extend(found);
        }
        postings.sort();
        postings.dedup();
        if is_descending {
            postings.reverse();
        }
        if !is_the_end {
            // The last rank may have more holds than were read, so the next stretch starts with it.
            postings.truncate(BATCH);
            let last = postings.last().map(|posting| posting.rank);
            if postings.first().map(|posting| posting.rank) != last {
                postings.retain(|posting| Some(posting.rank) != last);
            }
        }
        Ok(PostingBatch { postings, is_the_end })
    }

    /// Closes some of the pending holds whose time is up. Reading one is what does that.
    pub(in crate::gate) async fn expire_overdue(self) -> StoreResult<()> {
        let store = &*self.0.store;
        let now = rank_of_time(self.0.now().as_microsecond() + 1);
        let overdue = Postings { term: term(store, List::Queue, ANY), beyond: now, is_descending: true };
        for posting in store.postings(overdue, 4 * BATCH).await? {
            self.get(&posting.hold).await?;
        }
        Ok(())
    }
}
