// Each start of a server is recorded, so that what it leaves can be ended should the daemon be killed.
import { statSync } from "node:fs";
import { dirname, join } from "node:path";
import { discard, liveFiles } from "../../state/live-files.js";
import { load } from "../../state/store.js";
import { Fault, messageOf } from "../../util/fault.js";
import {
  bootedAt,
  bootId,
  endGroup,
  fateOf,
  groupHadMember,
  groupsHolding,
  isInOwnSpace,
  processStartTime,
  signalGroup,
} from "../../util/os.js";
import { checker, number, open, text, type Valid } from "../../util/schema.js";
import { SYSTEM } from "../../util/system.js";
import { CONTAINER, type Container, engineOf, hasLabelled, removeContainer } from "./containers.js";
import { removeTraces, TRACES } from "./sandbox/traces.js";

/** A record is written before the start, and gets `pid` and `birth` after it. In release 0.1.0 it had only those. */
const RECORD = open({
  daemon: open({ pid: number, birth: text, space: text }, "pid"),
  container: CONTAINER,
  sandbox: TRACES,
  /** The file's change time, less this, is the time since the boot at which the daemon last lived. */
  bootedAt: number,
  pid: number,
  birth: text,
});
const checkRecord = checker(RECORD);

export type ProcessRecord = Valid<typeof RECORD>;

/** A server inherits its record, open for reading, as this descriptor. That finds one whose pid was never recorded. */
const RECORD_FD = 3;
/** How often a daemon touches its records. */
export const HEARTBEAT_MS = 5000;
/** How long a record is kept for a later try. */
const KEEP_MS = 7 * 24 * 3600 * 1000;
/** How many are kept for one engine. The oldest stay, since later starts met an engine that was failing already. */
const MAX_KEPT = 100;

export const recordsFolder = (state: string): string => join(state, "processes");

/** A record, with the date at which its daemon last showed that it lived. */
interface Found extends ProcessRecord {
  file: string;
  touchedAt: number;
}

/** The process groups that are left of a record, and never one that merely has the recorded pid. */
function groupsOf({ daemon, pid, birth, file, touchedAt, ...record }: Found): number[] {
  // Windows ends a daemon's children with it.
  if (!SYSTEM.hasGroups || (daemon && !isInOwnSpace(daemon))) return [];
  if (pid === undefined) return daemon ? groupsHolding(file, RECORD_FD) : [];
  const leader = processStartTime(pid);
  if (leader !== undefined) return leader === birth ? [pid] : [];
  if (!daemon && SYSTEM.hasProc && !birth?.startsWith(`${bootId()} `)) return [];
  // Without `/proc`, only the date tells a record of an earlier boot.
  if (pid <= 1 || !signalGroup(pid, 0) || (!SYSTEM.hasProc && touchedAt < bootedAt())) return [];
  // A group's id cannot be reused while it has a member, so one from that daemon's time vouches for the rest.
  return groupHadMember(pid, touchedAt - (record.bootedAt ?? bootedAt()) + HEARTBEAT_MS) ? [pid] : [];
}

function readRecord(file: string): ProcessRecord | undefined {
  try {
    return load(file, checkRecord);
  } catch (error) {
    if (!(error instanceof Fault) || error.code !== "storage_failed") throw error;
    discard(file);
    return undefined;
  }
}

/** The records of the daemons that are not known to live, oldest first. */
function findRecords(folder: string, report: (error: unknown) => void): Found[] {
  // Earlier releases touched the folder instead of each record, and removing a record touches it too.
  const folderTouchedAt = statSync(folder, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const found = liveFiles(folder).flatMap((file) => {
    try {
      const record = readRecord(file);
      // Those releases named no daemon, and had no spare folder.
      if (!record || (record.daemon ? fateOf(record.daemon) === "alive" : dirname(file) !== folder)) return [];
      return { ...record, file, touchedAt: record.bootedAt === undefined ? folderTouchedAt : statSync(file).mtimeMs };
    } catch (error) {
      report(error);
      return [];
    }
  });
  return found.toSorted((a, b) => a.touchedAt - b.touchedAt);
}

const isOld = ({ touchedAt }: Found) => Date.now() - touchedAt > KEEP_MS;

/** Removes a record that was acted on. One of another pid namespace stays, for a daemon that can reach its processes. */
function settle(record: Found): void {
  const { daemon, file } = record;
  const isOutOfReach = daemon && !isInOwnSpace(daemon) && daemon.space?.startsWith(`${bootId()} `);
  if (!isOutOfReach || isOld(record)) discard(file);
}

type WithContainer = Found & { container: Container };

/** Removes the containers of one engine. An engine that fails, or has none, is asked only once. */
async function clearEngine(records: WithContainer[], report: (error: unknown) => void, stop?: AbortSignal) {
  try {
    const mayHaveAny = records.length === 1 || (await hasLabelled(records[0]!.container, stop));
    const clear = async (record: WithContainer) => {
      if (mayHaveAny) await removeContainer(record.container, stop);
      settle(record);
    };
    await Promise.all(records.map((record) => clear(record).catch(report)));
  } catch (error) {
    report(error);
  }
  if (stop?.aborted) return;
  for (const [index, record] of records.entries()) if (index >= MAX_KEPT || isOld(record)) discard(record.file);
}

export interface Leftovers {
  /** Resolves to the number of servers whose processes were ended. */
  processes: Promise<number>;
  /** Resolves after that, once each engine has removed its containers or has failed to. */
  containers: Promise<unknown>;
}

/**
 * Ends the servers that killed daemons left. It reads the records before it returns. Call it only while no other daemon
 * holds the home. A record stays if it could not be acted on, as when `stop` cuts the wait for an engine.
 */
export function endLeftovers(state: string, warn: (problem: string) => void, stop?: AbortSignal): Leftovers {
  const report = (error: unknown) => {
    if (!stop?.aborted) warn(`cannot end what an earlier daemon left: ${messageOf(error)}`);
  };
  const records = findRecords(recordsFolder(state), report);
  const engines = new Map<string, WithContainer[]>();
  let ended = 0;
  const endGroups = async (record: Found) => {
    const groups = groupsOf(record).filter((group) => group > 1);
    if (groups.length) ended++;
    if (record.container) {
      const container = { ...record.container, env: { ...record.container.env } };
      const engine = engineOf(container);
      engines.set(engine, [...(engines.get(engine) ?? []), { ...record, container }]);
    }
    await Promise.all(groups.map(endGroup));
    if (record.sandbox) removeTraces(record.sandbox);
    if (!record.container) settle(record);
  };
  const processes = Promise.all(records.map((record) => endGroups(record).catch(report))).then(() => ended);
  const clearEngines = () => Promise.all([...engines.values()].map((each) => clearEngine(each, report, stop)));
  return { processes, containers: processes.then(clearEngines) };
}
