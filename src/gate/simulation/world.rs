//! The replicas, and the loop that chooses each step.

use std::{
    collections::BTreeMap,
    pin::Pin,
    sync::{
        Arc, Mutex, RwLock,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Waker},
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};

use super::{
    actors::Actor,
    bank::{Bank, DAILY_LIMIT, SINGLE_LIMIT},
    store::{Connection, Database, Dice, Sabotage},
};
use crate::{
    Key, Keyring, Pack, Redactor,
    gate::{
        Gate, Owner,
        background::{BackgroundTasks, Boxed},
        budget::Budget,
        services::{Ids, Services},
        settings::Settings,
    },
    ledger::{Ledger, Writer},
    store::{Memory, Scan, Store},
};

const ACTORS: usize = 24;
/// A schedule that has not ended by then never will.
const MAX_STEPS: usize = 100_000;

/// A gate whose engine every replica borrows, since compiling one takes longer than a schedule.
pub(super) fn template() -> Gate {
    let pack = format!(
        "format: 1
name: simulated
limits: {{ daily: {{ USD: {DAILY_LIMIT} }}, single: {{ USD: {SINGLE_LIMIT} }} }}
counters:
  daily: {{ if: action.pays_out, by: [caller], window: 24h }}
  alike: {{ if: action.pays_out, by: [caller, payee], window: 10m }}
rules:
  - {{ id: sim.daily, when: before, if: counters.daily.sum > limits.daily, effect: deny, message: over the limit }}
  - {{ id: sim.alike, when: before, if: counters.alike.count > 1, effect: deny, message: paid already }}
  - {{ id: sim.single, when: before, if: action.amount > limits.single, effect: hold, message: large }}
"
    );
    Gate::builder().memory().pack(Pack::from_yaml("the simulation", &pack).unwrap()).build().unwrap()
}

struct Replica {
    gate: Gate,
    generation: usize,
    writer: Writer,
    has_crashed: Arc<AtomicBool>,
    /// Those of its actors, which may be dropped, and those that the gate has spawned.
    actors: Vec<Pin<Box<dyn Future<Output = ()>>>>,
    spawned: Arc<Mutex<Vec<Boxed<()>>>>,
}

pub(super) struct World<'a> {
    template: &'a Gate,
    database: Arc<Database>,
    bank: Arc<Mutex<Bank>>,
    replicas: Vec<Replica>,
    generations: usize,
}

impl<'a> World<'a> {
    pub(super) fn new(template: &'a Gate, seed: u64, sabotage: Option<Sabotage>) -> Self {
        let database = Arc::new(Database {
            memory: Memory::new(1 << 30, [0; 32]),
            dice: Dice((seed << 32).into()),
            sabotage,
            is_down: AtomicBool::new(false),
            is_flaky: AtomicBool::new(seed % 2 == 1),
            requests: Mutex::default(),
        });
        let mut world =
            Self { template, database, bank: Arc::default(), replicas: Vec::new(), generations: 0 };
        world.replicas = vec![world.start_replica(), world.start_replica()];
        world
    }

    fn start_replica(&mut self) -> Replica {
        self.generations += 1;
        let has_crashed = Arc::<AtomicBool>::default();
        let spawned = Arc::default();
        let connect = |is_served_at_once| -> Arc<dyn Store> {
            Arc::new(Connection {
                database: Arc::clone(&self.database),
                has_crashed: Arc::clone(&has_crashed),
                is_served_at_once,
            })
        };
        let keys = Keyring::new().key(Key::hmac("test", &[7; 32]).unwrap());
        let bank = Arc::clone(&self.bank);
        let (ledger, writer) = Ledger::new(&connect(true), keys.clone(), Redactor::new(), json!({}));
        let announce = move |verdict: &crate::Verdict| {
            *bank.lock().unwrap().announced.entry(verdict.id.clone()).or_default() += 1
        };
        // Each replica's clock is wrong in its own way.
        let now =
            SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000 + self.database.dice.below(60) as u64);
        let mut background = BackgroundTasks::default();
        background.simulated = Some(Arc::clone(&spawned));
        let services = Arc::new(Services {
            engine: RwLock::new(self.template.services().engine()),
            formats: Arc::clone(&self.template.services().formats),
            keys,
            redactor: Redactor::new(),
            store: connect(false),
            ledger,
            sinks: Vec::new(),
            settings: Settings {
                clock: Box::new(move || now),
                on_verdict: vec![Box::new(announce)],
                ..Settings::default()
            },
            ids: Ids::new([self.generations as u8; 32]),
            background,
            budget: Budget::new(1 << 30),
            conversations: Default::default(),
            threads: Default::default(),
            turns: crate::gate::turns::Turns::new(0),
            running: Default::default(),
        });
        let gate = Gate(Arc::new(Owner { services, loader: Arc::clone(&self.template.0.loader) }));
        Replica { gate, generation: self.generations, writer, has_crashed, actors: Vec::new(), spawned }
    }

    /// Returns what happened, or the first promise that was broken.
    pub(super) fn run(mut self) -> Result<Vec<&'static str>, String> {
        let mut actors = 0..ACTORS;
        for _ in 0..MAX_STEPS {
            if self.database.dice.one_in(12) {
                match actors.next() {
                    Some(number) => self.add_actor(number),
                    None if self.is_idle() => return self.finish(),
                    None => {}
                }
            }
            if !actors.is_empty() {
                self.make_trouble();
            } else {
                self.database.is_down.store(false, Ordering::Relaxed);
            }
            self.step();
        }
        Err("the schedule never ended".to_owned())
    }

    fn add_actor(&mut self, number: usize) {
        let replica = &mut self.replicas[self.database.dice.below(2)];
        let bank = Arc::clone(&self.bank);
        let database = Arc::clone(&self.database);
        let actor = Actor { gate: replica.gate.clone(), generation: replica.generation, bank, database };
        replica.actors.push(Box::pin(actor.act(number)));
    }

    fn make_trouble(&mut self) {
        let database = Arc::clone(&self.database);
        let dice = &database.dice;
        let which = database.dice.below(2);
        let is_down = database.is_down.load(Ordering::Relaxed);
        if dice.one_in(if is_down { 20 } else { 500 }) {
            database.is_down.store(!is_down, Ordering::Relaxed);
        } else if dice.one_in(60) && !self.replicas[which].actors.is_empty() {
            let actors = &mut self.replicas[which].actors;
            drop(actors.swap_remove(dice.below(actors.len())));
            self.bank.lock().unwrap().events.push("drop");
        } else if dice.one_in(600) {
            let fresh = self.start_replica();
            std::mem::replace(&mut self.replicas[which], fresh).crash();
            self.bank.lock().unwrap().events.push("crash");
        }
    }

    fn step(&mut self) {
        let dice = &self.database.dice;
        let replica = &mut self.replicas[dice.below(2)];
        let cx = &mut Context::from_waker(Waker::noop());
        match dice.below(8) {
            0 | 1 => take_one(&self.database.requests, dice).into_iter().for_each(|serve| serve()),
            2 => replica.writer.step(1 + dice.below(4)),
            3 => {
                if let Some(mut task) = take_one(&replica.spawned, dice)
                    && task.as_mut().poll(cx).is_pending()
                {
                    replica.spawned.lock().unwrap().push(task);
                }
            }
            _ if replica.actors.is_empty() => {}
            _ => {
                let which = dice.below(replica.actors.len());
                if replica.actors[which].as_mut().poll(cx).is_ready() {
                    drop(replica.actors.swap_remove(which));
                }
            }
        }
    }

    fn is_idle(&self) -> bool {
        let is_idle =
            |replica: &Replica| replica.actors.is_empty() && replica.spawned.lock().unwrap().is_empty();
        self.replicas.iter().all(is_idle) && self.database.requests.lock().unwrap().is_empty()
    }

    fn finish(mut self) -> Result<Vec<&'static str>, String> {
        self.database.is_flaky.store(false, Ordering::Relaxed);
        self.replicas.iter_mut().for_each(|replica| replica.writer.step(usize::MAX));
        let bank = std::mem::take(&mut *self.bank.lock().unwrap());
        let verdicts = self.verdicts_by_route();
        if let Some(fault) = bank.faults.first() {
            return Err(fault.clone());
        }
        for (request, generation) in &bank.answered {
            let has_survived = self.replicas.iter().any(|replica| replica.generation == *generation);
            match verdicts.get(&format!("POST /{request}")).map_or(&[][..], Vec::as_slice) {
                [] if !has_survived => {}
                [only] if !has_survived || bank.announced.get(only["id"].as_str().unwrap()) == Some(&1) => {}
                // The store took an allow and reported a failure, so the client was refused after all.
                [first, second]
                    if first["id"] == second["id"]
                        && second["findings"][0]["code"] == "evidence_unavailable" => {}
                others => return Err(format!("request {request} has these verdicts: {others:?}")),
            }
        }
        Ok(bank.events)
    }

    fn verdicts_by_route(&self) -> BTreeMap<String, Vec<Value>> {
        let entries = self.database.memory.entries(Scan::After((0, String::new(), 0)), usize::MAX);
        let mut verdicts = BTreeMap::<_, Vec<_>>::new();
        for entry in pollster::block_on(entries).unwrap() {
            let entry: Value = entry.body.parse().unwrap();
            if entry["stage"] == "reply" {
                verdicts.entry(entry["route"].as_str().unwrap().to_owned()).or_default().push(entry);
            }
        }
        verdicts
    }
}

impl Replica {
    /// Nothing that its tasks do as they are dropped reaches the store.
    fn crash(mut self) {
        self.has_crashed.store(true, Ordering::Relaxed);
        self.actors.clear();
        loop {
            let tasks = std::mem::take(&mut *self.spawned.lock().unwrap());
            if tasks.is_empty() {
                return;
            }
        }
    }
}

fn take_one<T>(items: &Mutex<Vec<T>>, dice: &Dice) -> Option<T> {
    let mut items = items.lock().unwrap();
    let count = items.len();
    (count > 0).then(|| items.swap_remove(dice.below(count)))
}
