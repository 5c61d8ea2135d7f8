//! The command line. Each command has a file, and no logic of its own.

#[cfg(target_os = "linux")]
mod apply;
#[cfg(target_os = "linux")]
mod bootstrap;
mod carets;
#[cfg(target_os = "linux")]
mod clean;
mod completions;
#[cfg(target_os = "linux")]
mod deliver;
#[cfg(target_os = "linux")]
mod doctor;
mod examples;
#[cfg(target_os = "linux")]
mod follow;
mod history;
#[cfg(target_os = "linux")]
mod install;
mod man;
#[cfg(target_os = "linux")]
mod mount_disks;
mod pack;
mod plan;
mod profile;
#[cfg(target_os = "linux")]
mod rollback;
mod rollout;
#[cfg(target_os = "linux")]
mod run;
pub(crate) mod schema;
mod seal;
mod set;
mod show;
mod status;
mod token;
mod validate;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::base::error::{Context, Error, Result};
use crate::boot::report::journal;

/// Turns a fresh EC2 instance into a Kubernetes node.
#[derive(Parser)]
#[command(
    name = "nodeboot",
    version,
    after_help = "cloud-init runs a stub as `nodeboot FILE`, which joins the run of nodeboot.service.\n\
                  Exit status: 0 done, 1 the boot failed, 2 the configuration or the command line is wrong, \
                  3 `plan --check` found changes."
)]
struct Cli {
    #[command(subcommand)]
    command: CliCommand,
}

#[derive(Subcommand)]
enum CliCommand {
    #[cfg(target_os = "linux")]
    Run(run::RunArgs),
    #[cfg(target_os = "linux")]
    Apply(apply::ApplyArgs),
    #[cfg(target_os = "linux")]
    Rollback(rollback::RollbackArgs),
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    Follow(follow::FollowArgs),
    History(history::HistoryArgs),
    Validate(validate::ValidateArgs),
    Show(show::ShowArgs),
    Plan(plan::PlanArgs),
    Pack(pack::PackArgs),
    Rollout(rollout::RolloutArgs),
    Seal(seal::SealArgs),
    Unseal(seal::UnsealArgs),
    Status(status::StatusArgs),
    #[cfg(target_os = "linux")]
    Doctor(doctor::DoctorArgs),
    #[cfg(target_os = "linux")]
    Clean(clean::CleanArgs),
    #[cfg(target_os = "linux")]
    Install(install::InstallArgs),
    #[cfg(target_os = "linux")]
    Deliver(deliver::DeliverArgs),
    Token(token::TokenArgs),
    #[cfg(target_os = "linux")]
    Bootstrap(bootstrap::BootstrapArgs),
    #[cfg(target_os = "linux")]
    MountDisks(mount_disks::MountDisksArgs),
    Schema(schema::SchemaArgs),
    Completions(completions::CompletionsArgs),
    Man(man::ManArgs),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let arguments = with_script_as_run(std::env::args_os().collect());
    let matches = Cli::command().mut_subcommands(examples::add).get_matches_from(arguments);
    let command = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command;
    let is_a_boot = command.is_a_boot();
    journal::start(is_a_boot);
    let outcome = match command {
        #[cfg(target_os = "linux")]
        CliCommand::Run(run) => run.execute(),
        #[cfg(target_os = "linux")]
        CliCommand::Bootstrap(bootstrap) => bootstrap.execute(),
        #[cfg(target_os = "linux")]
        CliCommand::Apply(apply) => apply.execute(),
        #[cfg(target_os = "linux")]
        CliCommand::Rollback(rollback) => rollback.execute(),
        #[cfg(target_os = "linux")]
        CliCommand::Follow(follow) => follow.execute(),
        CliCommand::History(history) => history.execute().map(|()| 0),
        CliCommand::Token(token) => token.execute().map(|()| 0),
        CliCommand::Validate(validate) => validate.execute(),
        CliCommand::Show(show) => show.execute().map(|()| 0),
        CliCommand::Plan(plan) => plan.execute(),
        CliCommand::Pack(pack) => pack.execute().map(|()| 0),
        CliCommand::Rollout(rollout) => rollout.execute(),
        CliCommand::Seal(seal) => seal.execute().map(|()| 0),
        CliCommand::Unseal(unseal) => unseal.execute().map(|()| 0),
        CliCommand::Status(status) => status.execute(),
        #[cfg(target_os = "linux")]
        CliCommand::Doctor(doctor) => doctor.execute(),
        #[cfg(target_os = "linux")]
        CliCommand::Clean(clean) => clean.execute().map(|()| 0),
        #[cfg(target_os = "linux")]
        CliCommand::Install(install) => install.execute().map(|()| 0),
        #[cfg(target_os = "linux")]
        CliCommand::Deliver(deliver) => deliver.execute().map(|()| 0),
        #[cfg(target_os = "linux")]
        CliCommand::MountDisks(mount) => mount.execute().map(|()| 0),
        CliCommand::Schema(schema) => schema.execute().map(|()| 0),
        CliCommand::Completions(completions) => completions.execute().map(|()| 0),
        CliCommand::Man(man) => man.execute().map(|()| 0),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        match &error {
            Error::Config(problems) if !is_a_boot => carets::print("error: ", problems),
            _ => tracing::error!("{error}"),
        }
        error.exit_status()
    }))
}

impl CliCommand {
    fn is_a_boot(&self) -> bool {
        match self {
            #[cfg(target_os = "linux")]
            Self::Run(run) => run.node.is_live(),
            #[cfg(target_os = "linux")]
            Self::Apply(apply) => apply.node.is_live(),
            #[cfg(target_os = "linux")]
            Self::Rollback(rollback) => rollback.node.is_live(),
            #[cfg(target_os = "linux")]
            Self::Follow(follow) => follow.node.is_live(),
            #[cfg(target_os = "linux")]
            Self::Bootstrap(bootstrap) => bootstrap.is_on_the_node(),
            _ => false,
        }
    }
}

/// `nodeboot FILE`, which is what the stub's `#!` line comes to, is a form of `run`.
fn with_script_as_run(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let is_script = |word: &OsString| {
        let is_path = word.as_encoded_bytes().contains(&b'/') && !word.as_encoded_bytes().starts_with(b"-");
        is_path || (Path::new(word).is_file() && word != "help" && Cli::command().find_subcommand(word).is_none())
    };
    if arguments.get(1).is_some_and(is_script) {
        arguments.splice(1..1, ["run".into(), "--script".into()]);
    }
    arguments
}

/// Writes a result. A reader that has seen enough, as `head` does, is no failure.
fn print(text: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context(|| "cannot write to standard output".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_commands_help_has_an_example_that_parses() {
        let whole = Cli::command().mut_subcommands(examples::add);
        for command in whole.get_subcommands().filter(|command| !command.is_hide_set()) {
            let help = command.get_after_help().unwrap_or_else(|| panic!("{command} has no example")).to_string();
            Cli::try_parse_from(help.split_once("Example:").unwrap().1.split_whitespace()).unwrap();
        }
    }
}
