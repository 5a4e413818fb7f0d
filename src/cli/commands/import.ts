import { Argument } from "commander";
import { Fault } from "../../util/fault.js";
import { CLIENTS } from "../clients/clients.js";
import type { Saved } from "../clients/files/draft.js";
import { INTRODUCTION, showCopies, showMoves, showPlan } from "../clients/plans/import-report.js";
import {
  beginRun,
  carryOut,
  type ClientPlan,
  deniedByOwners,
  gainsAfter,
  preview,
} from "../clients/plans/import-run.js";
import { command } from "../command.js";
import { globalFileToEdit } from "../editing/files.js";
import { ask, confirm, print } from "../output.js";

interface Flags {
  move?: boolean;
  yes?: boolean;
  dryRun?: boolean;
  separate?: boolean;
  except?: string;
}

export default command(
  "copy your clients' servers into the global file, or move them there; exits with 1 if one fails or must stay",
)
  .addArgument(new Argument("[clients...]", "by default all").choices(Object.keys(CLIENTS)))
  .option("--move", "also remove them from each client, and set that client up; shows a plan and asks")
  .option("--separate", "with --move, give no client the servers of the others")
  .option("--except <servers>", "leave these servers where they are, separated by commas")
  .option("-y, --yes", "do not ask; needed with no terminal")
  .option("--dry-run", "only say what would be done")
  .examples("import --move", "import --move --separate --yes", "import cursor codex --dry-run")
  .action(runImport);

async function runImport(named: string[], flags: Flags): Promise<void> {
  if (flags.separate && !flags.move) throw new Fault("invalid_request", "--separate goes with --move");
  const file = await globalFileToEdit();
  const ids = named.length ? [...new Set(named)] : Object.keys(CLIENTS);
  const run = beginRun(file, ids, flags.move ?? false, flags.except?.split(",") ?? []);
  const { plans, last } = preview(ids, run, named.length > 0);
  const unknown = run.choices.except.find(
    (name) => !plans.some(({ servers }) => servers.some((server) => server.name === name)),
  );
  if (unknown)
    throw new Fault("unknown_server", `--except names ${JSON.stringify(unknown)}, which none of these clients has`);
  const gains = flags.move ? gainsAfter(last, run) : new Map<string, string[]>();
  for (const [client, names] of gains) {
    const plan = plans.find((each) => each.client === client);
    const gained = { gains: names, withheld: deniedByOwners(last, file, names) };
    if (plan) Object.assign(plan, gained);
    else plans.push({ client, servers: [], rules: [], notes: [], files: [], ...gained });
  }
  const report = (done: ClientPlan[], written: Saved[] = []) => ({
    file,
    backup: written.find((each) => each.file === file)?.backup,
    servers: done.flatMap(({ servers }) => servers),
    clients: done.map(({ servers: _, ...plan }) => plan),
    written,
  });
  const hasWork = plans.some(({ files }) => files.length);
  let { separate } = flags;
  if (flags.move) {
    const lines = plans.length
      ? [...(hasWork ? INTRODUCTION : []), ...plans.flatMap((plan) => showPlan(plan, separate))]
      : ["No client has a server to move."];
    const offer =
      gains.size && !separate
        ? [
            "With --separate, no client gains another's. A workspace's servers, and those that you add later, reach every client.",
          ]
        : [];
    if (flags.dryRun || !hasWork) print(report(plans), [...lines, ...offer]);
    else {
      await confirm([...lines, ...offer], "Move them?", flags.yes, "moved");
      if (offer.length && !flags.yes)
        separate = await ask("Should each client keep to its own servers, and gain none?");
    }
  }
  if (separate) run.leaveOut = gains;
  const { done, written } = flags.dryRun || !hasWork ? { done: plans, written: [] } : await carryOut(plans, run);
  if (!flags.move) print(report(done, written), showCopies(done, file, flags.dryRun));
  else if (!flags.dryRun && hasWork) print(report(done, written), showMoves(plans, done, file, separate));
  if (
    done.some(({ servers }) => servers.some(({ result }) => result === "failed" || result === "kept")) ||
    done.some(({ warning }) => warning)
  )
    process.exitCode = 1;
}
