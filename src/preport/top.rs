//! The command line of `preport top`.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use perfpipe_profile::Scan;
use perfpipe_reporter::views::{Browser, TopOptions};

use super::common::{InputArgs, SearchArgs};
use crate::args::filters::scan_inputs;
use crate::args::format::allows_color;
use crate::shell::{Status, units};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pcollect -a | psym | preport top
  preport top app.named

Keys:
  ↑ ↓ PgUp PgDn  move            /  find            s  change the order
  Enter, → ←     open callees    c  open callers    a  annotate
  e              next event      K  hide kernel     p  pause            q  quit")]
pub(super) struct Args {
    /// The time between updates
    #[arg(long, value_name = "TIME", value_parser = units::duration, default_value = "1s")]
    refresh: Duration,
    /// The time in which a sample from a pipe loses half its weight; 0s keeps all
    #[arg(long, value_name = "TIME", value_parser = units::duration, default_value = "5s")]
    half_life: Duration,
    /// Start with the kernel's functions hidden
    #[arg(long)]
    hide_kernel: bool,
    /// Charge inlined code to the function that holds it
    #[arg(long)]
    no_inline: bool,
    #[command(flatten)]
    search: SearchArgs,
    #[command(flatten)]
    input: InputArgs,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Status> {
        if !io::stdout().is_terminal() {
            bail!("top needs a terminal: for a pipe or a file, plain `preport` has the same table");
        }
        let (messages, inputs) = (self.input.messages(), self.input.inputs()?);
        let is_live = !inputs.paths().iter().all(|path| is_file(path));
        let options = TopOptions {
            refresh: self.refresh,
            half_life: Some(self.half_life).filter(|time| is_live && !time.is_zero()),
            hide_kernel: self.hide_kernel,
            no_inline: self.no_inline,
            color: allows_color(),
            annotate: self.search.options(messages.clone()),
        };
        let (browser, mut feed) = Browser::new(options);
        let filter = self.input.filters.filter();
        let reader = std::thread::spawn(move || {
            let scan = if is_live { Scan::live(&filter) } else { Scan::new(&filter) };
            let summary = scan_inputs(&inputs, scan, &mut feed, &messages)?;
            feed.finish(&summary);
            anyhow::Ok(summary)
        });
        // A reader that is still at work ends with the process, which closes the pipe.
        if !browser.run().context("cannot use the terminal")? {
            return Ok(Status::SUCCESS);
        }
        let summary = reader.join().map_err(|_| anyhow!("reading the input failed"))??;
        Ok(self.input.messages().status_of(&summary.ledger))
    }
}

fn is_file(path: &Path) -> bool {
    if path.as_os_str() == "-" { Path::new("/dev/stdin") } else { path }.is_file()
}
