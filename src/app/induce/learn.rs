//! Finds the simplest guard that separates the states in which an agent acted from the rest.
//!
//! It searches for alternatives directly, not for a tree: a clause on a missing feature is false, and so is its opposite.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::share;
use crate::policy::spec::{Clause, Guard, Op, binding_in, number};

const MAX_CLAUSES: usize = 3;
const MAX_ALTERNATIVES: usize = 8;
const MAX_CATEGORIES: usize = 16;
const MAX_CUTS: usize = 32;
const BEAM: usize = 12;
const MAX_SPELT_OUT: usize = 4;
const MIN_FLAGGED_CALLS: usize = 5;
const FOLDS: usize = 10;

pub(super) struct Row {
    pub features: BTreeMap<String, Value>,
    pub acted: bool,
    /// Null if it did not act.
    pub arguments: Value,
    /// Rows of one trace are held out together.
    pub trace: usize,
}

/// A set of rows.
#[derive(Clone)]
struct Bits(Vec<u64>);

struct Literal {
    clause: Clause,
    rows: Bits,
    /// Breaks ties: a flag that a tool sets says more than a threshold that happens to fit.
    tie: f64,
    /// The thresholds of one feature and direction are a family, which has one place in the beam.
    family: usize,
}

struct Search {
    literals: Vec<Literal>,
    acted: Bits,
    refrained: Bits,
    /// How many more rows a clause has to get right than it is worth fitting noise for.
    price: f64,
}

impl Bits {
    fn of(rows: &[&Row], test: impl Fn(&Row) -> bool) -> Self {
        Self(
            rows.chunks(64)
                .map(|chunk| chunk.iter().fold(0, |word, row| word << 1 | u64::from(test(row))))
                .collect(),
        )
    }

    fn with(&self, other: &Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(own, theirs)| combine(*own, *theirs)).collect())
    }

    fn shared(&self, other: &Self) -> f64 {
        self.0.iter().zip(&other.0).map(|(own, theirs)| (own & theirs).count_ones()).sum::<u32>().into()
    }
}

impl Row {
    fn passes(&self, clause: &Clause) -> bool {
        self.features.get(&clause.feature).and_then(|value| clause.test(value)) == Some(true)
    }

    pub(super) fn is_allowed_by(&self, guard: &Guard) -> bool {
        guard.decide(|feature| self.features.get(feature).cloned()) == Some(true)
    }
}

pub(super) fn threshold(value: f64) -> Value {
    let rounded = (value * 1e6).round() / 1e6;
    if rounded.fract() == 0.0 && rounded.abs() < 1e15 { (rounded as i64).into() } else { rounded.into() }
}

/// The clauses worth trying on one feature, by family.
fn families(feature: &str, values: &[&Value]) -> Vec<(f64, Vec<Clause>)> {
    let clause = |op, value| Clause { feature: feature.to_owned(), op, value };
    if let Some(mut numbers) = values.iter().map(|value| number(value)).collect::<Option<Vec<f64>>>() {
        numbers.sort_by(f64::total_cmp);
        numbers.dedup();
        let cuts =
            numbers.iter().zip(numbers.iter().skip(1)).step_by(numbers.len().div_ceil(MAX_CUTS).max(1));
        let cuts = cuts.map(|(low, high)| threshold(low.midpoint(*high)));
        return [Op::Above, Op::AtMost]
            .map(|op| (0.03, cuts.clone().map(|cut| clause(op, cut)).collect()))
            .into();
    }
    if values.iter().all(|value| value.is_boolean()) {
        return [true, false].map(|flag| (0.0, vec![clause(Op::Is, flag.into())])).into();
    }
    let categories: BTreeSet<&str> = values.iter().filter_map(|value| value.as_str()).collect();
    let are_few = categories.len() <= MAX_CATEGORIES.min(values.len().div_ceil(2));
    let both = |text: &str| {
        [(0.01, Op::Is), (0.02, Op::IsNot)].map(|(tie, op)| (tie, vec![clause(op, text.into())]))
    };
    categories.into_iter().filter(|_| are_few).flat_map(both).collect()
}

impl Search {
    fn new(rows: &[&Row]) -> Self {
        let mut columns = BTreeMap::<&str, Vec<&Value>>::new();
        rows.iter()
            .flat_map(|row| &row.features)
            .for_each(|(name, value)| columns.entry(name).or_default().push(value));
        let acted = rows.iter().filter(|row| row.acted).count();
        let common = columns.iter().filter(|(_, values)| values.len() >= (acted / 10).max(2));
        let literals = common.flat_map(|(name, values)| families(name, values)).enumerate().flat_map(
            |(family, (tie, clauses))| {
                clauses.into_iter().map(move |clause| Literal {
                    rows: Bits::of(rows, |row| row.passes(&clause)),
                    clause,
                    tie,
                    family,
                })
            },
        );
        Self {
            literals: literals.collect(),
            acted: Bits::of(rows, |row| row.acted),
            refrained: Bits::of(rows, |row| !row.acted),
            price: 0.6 + (rows.len().max(1) as f64).ln() / 5.0,
        }
    }

    fn cost(&self, clauses: &[&Literal]) -> f64 {
        clauses.iter().map(|literal| self.price + literal.tie).sum()
    }

    /// The rows of `among` that none of the alternatives takes.
    fn left(alternatives: &[Vec<&Literal>], among: &Bits) -> Bits {
        alternatives.iter().fold(among.clone(), |left, clauses| {
            left.with(&Self::taken(clauses, &left), |left, taken| left & !taken)
        })
    }

    fn taken(clauses: &[&Literal], among: &Bits) -> Bits {
        clauses
            .iter()
            .fold(among.clone(), |rows, literal| rows.with(&literal.rows, |own, theirs| own & theirs))
    }

    /// The alternative that adds most to `others`, if any pays for itself. A wrongly allowed row costs `strictness`.
    fn next(&self, others: &[Vec<&Literal>], strictness: f64) -> Option<Vec<&Literal>> {
        let (acted, refrained) = (Self::left(others, &self.acted), Self::left(others, &self.refrained));
        let (all_acted, all_refrained) =
            (acted.shared(&acted).max(1.0), refrained.shared(&refrained).max(1.0));
        let (mut beam, mut best) = (vec![Vec::<&Literal>::new()], (0.0, None));
        for _ in 0..MAX_CLAUSES {
            let mut promising = BTreeMap::<Vec<usize>, (f64, Vec<&Literal>)>::new();
            for start in &beam {
                let (acted, refrained) = (Self::taken(start, &acted), Self::taken(start, &refrained));
                for literal in self
                    .literals
                    .iter()
                    .filter(|literal| start.iter().all(|own| own.family != literal.family))
                {
                    let (right, wrong) = (acted.shared(&literal.rows), refrained.shared(&literal.rows));
                    let clauses = [start.as_slice(), &[literal]].concat();
                    let gain = right - strictness * wrong - self.cost(&clauses);
                    if gain > best.0 {
                        best = (gain, Some(clauses.clone()));
                    }
                    let promise = right / all_acted - wrong / all_refrained;
                    let families: BTreeSet<usize> = clauses.iter().map(|literal| literal.family).collect();
                    let kept =
                        promising.entry(families.into_iter().collect()).or_insert((f64::MIN, Vec::new()));
                    if promise > kept.0 {
                        *kept = (promise, clauses);
                    }
                }
            }
            let mut ranked: Vec<_> = promising.into_values().collect();
            ranked.sort_by(|one, other| other.0.total_cmp(&one.0));
            beam = ranked.into_iter().take(BEAM).map(|(_, clauses)| clauses).collect();
        }
        best.1
    }

    /// Adds alternatives one by one, and then chooses each again in the light of the others.
    fn cover(&self, strictness: f64) -> Vec<Vec<&Literal>> {
        let mut alternatives = Vec::new();
        for strictness in [strictness, 1.0] {
            while let Some(next) =
                self.next(&alternatives, strictness).filter(|_| alternatives.len() < MAX_ALTERNATIVES)
            {
                alternatives.push(next);
            }
            for _ in 0..alternatives.len() {
                let mut others: Vec<_> = alternatives.iter().skip(1).cloned().collect();
                others.extend(self.next(&others, 1.0));
                if self.loss(&others) <= self.loss(&alternatives) {
                    alternatives = others;
                } else {
                    alternatives.rotate_left(1);
                }
            }
        }
        alternatives
    }

    fn loss(&self, alternatives: &[Vec<&Literal>]) -> f64 {
        let missed = Self::left(alternatives, &self.acted).shared(&self.acted);
        let spared = Self::left(alternatives, &self.refrained).shared(&self.refrained);
        missed - spared + alternatives.iter().map(|clauses| self.cost(clauses)).sum::<f64>()
    }
}

/// The best threshold for `clause` among the rows that it alone decides: the middle of the widest gap with fewest errors.
fn sharpened(clause: &Clause, decided: &[&Row]) -> Option<Value> {
    let above = if clause.op == Op::Above { 1 } else { -1 };
    let point = |row: &&Row| {
        Some((number(row.features.get(&clause.feature)?)?, if row.acted { above } else { -above }))
    };
    let mut points: Vec<(f64, i64)> = decided.iter().filter_map(point).collect();
    points.sort_by(|one, other| one.0.total_cmp(&other.0));
    let cuts = points.iter().zip(points.iter().skip(1)).scan(0, |fit, ((low, pull), (high, _))| {
        *fit -= pull;
        // Between nothing and something, zero is the likeliest line.
        let spans_zero = *low <= 0.0 && 0.0 < *high;
        Some((*fit, high - low, if spans_zero { 0.0 } else { low.midpoint(*high) }))
    });
    let best = cuts
        .filter(|(_, gap, _)| *gap > 0.0)
        .max_by(|one, other| one.0.cmp(&other.0).then(one.1.total_cmp(&other.1)));
    best.map(|(.., cut)| threshold(cut))
}

/// Adds the conditions that the rows do not need but that plainly belong, none of which denies a call that it allowed:
/// a flag beside a field that it reads, and that there is something left of a limit.
fn tighten(clauses: &mut Vec<Clause>, rows: &[&Row], bounds: &BTreeMap<String, String>) {
    let allowed: Vec<&&Row> =
        rows.iter().filter(|row| row.acted && clauses.iter().all(|clause| row.passes(clause))).collect();

    let is_beside =
        |feature: &str| clauses.iter().any(|clause| binding_in(&clause.feature) == binding_in(feature));
    let is_status =
        |feature: &str| [".status", ".state", ".conclusion"].iter().any(|end| feature.ends_with(end));
    let flags = allowed
        .first()
        .into_iter()
        .flat_map(|row| &row.features)
        .filter(|(feature, value)| (value.is_boolean() || is_status(feature)) && is_beside(feature));
    let flags = flags
        .map(|(feature, value)| Clause { feature: feature.clone(), op: Op::Is, value: value.clone() })
        .filter(|flag| {
            // A flag that is rarely set the other way may have held by luck.
            let against = rows.iter().filter(|row| {
                !row.acted
                    && !row.passes(flag)
                    && (is_status(&flag.feature) || row.features.contains_key(&flag.feature))
            });
            let needed =
                if is_status(&flag.feature) { 1 } else { rows.iter().filter(|row| !row.acted).count() / 2 };
            against.count() > needed && allowed.len() >= MIN_FLAGGED_CALLS
        });
    let floors =
        bounds.values().map(|feature| Clause { feature: feature.clone(), op: Op::Above, value: 0.into() });
    let is_new = |new: &Clause| clauses.iter().all(|clause| clause.feature != new.feature);
    let more: Vec<Clause> =
        flags.chain(floors).filter(|new| is_new(new) && allowed.iter().all(|row| row.passes(new))).collect();
    clauses.extend(more);
    clauses.sort_by_key(|clause| (clause.op.orders(), clause.to_string()));
    clauses.dedup();
}

/// Spells a `!=` out as the values that were seen, if they are few, so that a new one is not allowed.
fn closed(clauses: Vec<Clause>, rows: &[&Row]) -> Vec<Vec<Clause>> {
    let Some(open) = clauses.iter().find(|clause| clause.op == Op::IsNot) else { return vec![clauses] };
    let allowed = rows.iter().filter(|row| row.acted && clauses.iter().all(|clause| row.passes(clause)));
    let seen: BTreeSet<&str> = allowed.filter_map(|row| row.features.get(&open.feature)?.as_str()).collect();
    if seen.len() > MAX_SPELT_OUT {
        return vec![clauses];
    }
    let others = clauses.iter().filter(|clause| clause.feature != open.feature).cloned();
    let with = |value: &str| {
        others
            .clone()
            .chain([Clause { feature: open.feature.clone(), op: Op::Is, value: value.into() }])
            .collect()
    };
    seen.into_iter().flat_map(|value| closed(with(value), rows)).collect()
}

/// The guard, and the bounds on the arguments of the calls that it allows.
pub(super) fn fit(rows: &[&Row]) -> (Guard, BTreeMap<String, String>) {
    let mut guard = Guard(separating(rows).0.into_iter().flat_map(|clauses| closed(clauses, rows)).collect());
    let allowed = rows.iter().filter(|row| row.acted && row.is_allowed_by(&guard));
    let bounds = super::flow::bounds(&allowed.map(|row| (&row.arguments, &row.features)).collect::<Vec<_>>());
    guard.0.iter_mut().for_each(|clauses| tighten(clauses, rows, &bounds));
    guard.0.sort_by_key(|clauses| clauses.iter().map(Clause::to_string).collect::<Vec<_>>());
    guard.0.dedup();
    (guard, bounds)
}

fn separating(rows: &[&Row]) -> Guard {
    let search = Search::new(rows);
    let covers = [1.0, 3.0].map(|strictness| search.cover(strictness));
    let best = covers.iter().min_by(|one, other| search.loss(one).total_cmp(&search.loss(other)));
    let alternative =
        |literals: &Vec<&Literal>| literals.iter().map(|literal| literal.clause.clone()).collect();
    let mut guard = Guard(best.into_iter().flatten().map(alternative).collect());
    for (alternative, place) in
        (0..guard.0.len()).flat_map(|alternative| (0..MAX_CLAUSES).map(move |place| (alternative, place)))
    {
        let mut others = guard.clone();
        let mut siblings = others.0.remove(alternative);
        if siblings.get(place).is_some_and(|clause| clause.op.orders()) {
            let clause = siblings.remove(place);
            let is_decided = |row: &&Row| {
                siblings.iter().all(|sibling| row.passes(sibling)) && !row.is_allowed_by(&others)
            };
            let value = sharpened(&clause, &rows.iter().copied().filter(is_decided).collect::<Vec<_>>());
            if let Some((own, value)) =
                guard.0.get_mut(alternative).and_then(|clauses| clauses.get_mut(place)).zip(value)
            {
                own.value = value;
            }
        }
    }
    guard
}

pub(super) fn agreeing<'a>(guard: &Guard, rows: impl IntoIterator<Item = &'a Row>) -> usize {
    rows.into_iter().filter(|row| row.is_allowed_by(guard) == row.acted).count()
}

/// The share of rows that a guard fitted without their trace gets right. `tick` is called for each fold.
pub(super) fn cross_validated(rows: &[Row], tick: &dyn Fn()) -> f64 {
    let right = (0..FOLDS).map(|fold| {
        let (held_out, known): (Vec<&Row>, Vec<&Row>) =
            rows.iter().partition(|row| row.trace % FOLDS == fold);
        tick();
        if held_out.is_empty() { 0 } else { agreeing(&fit(&known).0, held_out) }
    });
    share(right.sum(), rows.len())
}
