//! Gets each interpreter's recipe to whatever follows it, as soon as its process is seen.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use perfpipe_formats::raw::{Record, Sample};

use super::kernel::KernelRecipes;
use super::objects::Objects;
use super::pause::{Pauser, read_sleeper};
use super::registry::Registry;
use super::runtime::Loaded;

/// What follows recipes in a recording.
pub(crate) enum Follower {
    Kernel(KernelRecipes),
    Pause(Pauser),
    /// Nothing does. The text ends a sentence that says so, with the cause and the cure; there is
    /// none if the recording has no stacks.
    Nothing(Option<String>),
}

/// The script frames of one recording. Clones share everything.
#[derive(Clone)]
pub(crate) struct Scripts {
    follower: Arc<Mutex<Follower>>,
    registry: Registry,
    pub(crate) objects: Objects,
    notices: Arc<Mutex<Vec<String>>>,
}

impl Default for Scripts {
    fn default() -> Self {
        let follower = Arc::new(Mutex::new(Follower::Nothing(None)));
        let (registry, objects, notices) = Default::default();
        Self { follower, registry, objects, notices }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Scripts {
    /// It must be called before any process is seen.
    pub(crate) fn follow_with(&self, follower: Follower) {
        *lock(&self.follower) = follower;
    }

    /// Lets go of the processes that `--pause` traces.
    pub(crate) fn stop_pausing(&self) {
        if let Follower::Pause(pauser) = &*lock(&self.follower) {
            pauser.stop();
        }
    }

    /// Whether samples get script frames. If not, the error says why, unless nobody expects any.
    pub(super) fn availability(&self) -> Result<(), Option<String>> {
        match &*lock(&self.follower) {
            Follower::Kernel(_) | Follower::Pause(_) => Ok(()),
            Follower::Nothing(cause) => Err(cause.clone()),
        }
    }

    /// What has gone wrong since the last call.
    pub(super) fn take_notices(&self) -> Vec<String> {
        let mut notices = std::mem::take(&mut *lock(&self.notices));
        if let Follower::Pause(pauser) = &*lock(&self.follower) {
            notices.extend(pauser.take_notices());
        }
        notices
    }

    /// Takes a fork or an `exec` as it leaves its ring.
    pub(crate) fn see(&self, record: &Record) {
        match record {
            Record::Comm(comm) if comm.exec => self.set(comm.pid, comm.time_ns, None, false),
            Record::Fork(fork) if fork.pid != fork.parent_pid => {
                let entries = self.registry.entries();
                let parent = entries.get(&fork.parent_pid).filter(|it| it.since_ns <= fork.time_ns);
                let inherited = parent.and_then(|parent| parent.interpreter.clone());
                let is_change = inherited.is_some() || entries.contains_key(&fork.pid);
                drop(entries);
                if is_change {
                    self.set(fork.pid, fork.time_ns, inherited, true);
                }
            }
            _ => {}
        }
    }

    /// Says that a process has loaded a runtime. The last one with a recipe is its interpreter.
    pub(crate) fn load(&self, pid: u32, time_ns: u64, loaded: &Loaded) {
        if loaded.runtime.recipe().is_some() {
            self.set(pid, time_ns, Some(loaded.clone()), false);
        }
    }

    /// Drops a process that is gone.
    pub(super) fn forget(&self, pid: u32) {
        let entry = self.registry.entries().remove(&pid);
        if entry.is_some_and(|entry| entry.interpreter.is_some())
            && let Follower::Kernel(kernel) = &*lock(&self.follower)
        {
            kernel.remove(pid);
        }
    }

    pub(super) fn set(&self, pid: u32, time_ns: u64, interpreter: Option<Loaded>, is_fork: bool) {
        let mut entries = self.registry.entries();
        let entry = entries.entry(pid).or_default();
        // The tasks outside this pid namespace all have the pid 0.
        if time_ns < entry.since_ns || pid == 0 {
            return;
        }
        entry.since_ns = time_ns;
        let former = std::mem::replace(&mut entry.interpreter, interpreter);
        if former == entry.interpreter {
            return;
        }
        let recipe =
            entry.interpreter.as_ref().and_then(|it| Some((it.runtime.recipe()?, it.bias)));
        match (&mut *lock(&self.follower), recipe) {
            (Follower::Kernel(kernel), None) => kernel.remove(pid),
            (Follower::Kernel(kernel), Some((recipe, bias))) => match kernel.set(pid, recipe, bias)
            {
                Err(error) if error.raw_os_error() != Some(libc::ESRCH) => {
                    kernel.remove(pid);
                    let text =
                        "some interpreters show only native frames, since BPF cannot be told";
                    lock(&self.notices).push(format!("{text} of them: {error}"));
                }
                Ok(()) | Err(_) => {}
            },
            (Follower::Pause(pauser), Some(_)) if !entry.has_tracer => {
                entry.has_tracer = true;
                pauser.trace(pid, is_fork, &self.registry, &self.objects);
            }
            (Follower::Pause(_) | Follower::Nothing(_), _) => {}
        }
    }

    /// Gives its script frames to the sample of a thread that is asleep, and stays so meanwhile.
    pub(crate) fn read_sleeper(&self, sample: &mut Sample) {
        let interpreter = self.registry.interpreter(sample.pid);
        if let Some(interpreter) = interpreter.filter(|_| self.availability().is_ok()) {
            read_sleeper(sample, &interpreter, &self.objects);
        }
    }
}
