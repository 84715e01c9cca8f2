//! Threads that take work off the writer thread on a large machine.

use std::io;

use crossbeam_channel::{Receiver, Sender};

type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

/// Each thread has a state of its own. The threads end when this is dropped.
pub(crate) struct Pool<S> {
    jobs: Sender<Job<S>>,
    threads: usize,
}

/// The result of a job.
pub(super) struct Promise<T>(Receiver<T>);

impl<S: Send + 'static> Pool<S> {
    /// `None` for no threads.
    pub(super) fn start(
        name: &str,
        threads: usize,
        state: impl Fn() -> io::Result<S>,
    ) -> io::Result<Option<Self>> {
        let (jobs, queue) = crossbeam_channel::unbounded::<Job<S>>();
        for _ in 0..threads {
            let (queue, mut state) = (queue.clone(), state()?);
            let work = move || queue.into_iter().for_each(|job| job(&mut state));
            std::thread::Builder::new().name(name.to_owned()).spawn(work)?;
        }
        Ok((threads > 0).then_some(Self { jobs, threads }))
    }

    pub(super) fn threads(&self) -> usize {
        self.threads
    }

    pub(super) fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> Promise<T> {
        let (done, promise) = crossbeam_channel::bounded(1);
        // A send fails only after a panic, which the promise reports, or when nobody waits.
        let _ = self.jobs.send(Box::new(move |state| drop(done.send(job(state)))));
        Promise(promise)
    }
}

impl<T> Promise<T> {
    pub(super) fn is_ready(&self) -> bool {
        !self.0.is_empty()
    }

    pub(super) fn wait(self) -> io::Result<T> {
        self.0.recv().map_err(|_| io::Error::other("a thread of the pipeline has panicked"))
    }
}
