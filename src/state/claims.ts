// The claims on a folder's lock, and when one may be removed: only once its process is shown to be dead.
import { accessSync, constants, statSync } from "node:fs";
import { hostname } from "node:os";
import { basename, dirname, join } from "node:path";
import { Fault } from "../util/fault.js";
import {
  bootedAt,
  bootId,
  fateOf,
  type Identity,
  isInOwnSpace,
  isOfOtherBoot,
  ownIdentity,
  processStartTime,
  sharesNetwork,
} from "../util/os.js";
import { SYSTEM } from "../util/system.js";
import { askBeacon, discardBeacon } from "./beacon.js";
import { askHealth } from "./health.js";
import { discard, liveFiles } from "./live-files.js";
import { numberIn, textIn } from "./members.js";
import { load } from "./store.js";

export const RENEW_MS = 4000;
/** A holder that cannot be probed, as on another machine, counts as dead after this long without a renewal. */
const LEASE_MS = 5 * RENEW_MS;
/** How long a holder that is known to live may be too busy to answer. */
const BUSY_MS = 10_000;

export interface Claim extends Identity {
  id: string;
  file: string;
  url: string | undefined;
  /** Release 0.1.0 wrote no `host`, `boot` or `space`, had no beacon, and did not renew a claim. */
  host: string | undefined;
  boot: string | undefined;
}

const ownHost = () => `${SYSTEM.platform} ${hostname()}`;

/** What a claim says of this process. */
export const ownClaim = () => ({ ...ownIdentity(), host: ownHost(), boot: bootId() });

export const claimsFolder = (folder: string): string => join(folder, "lock");

/** The claims of dead processes that could not be removed, since their folder is read-only. */
const dead = new Set<string>();

function may(file: string, mode: number): boolean {
  try {
    accessSync(file, mode);
    return true;
  } catch {
    return false;
  }
}

export const renewedAt = (file: string): number => statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;

const hasLapsed = (file: string) => Math.abs(Date.now() - renewedAt(file)) > LEASE_MS;

export const predatesBoot = (file: string): boolean => renewedAt(file) < bootedAt();

function readClaim(file: string): Claim | undefined {
  try {
    return load(file, (stored) => {
      const [birth, space, host, boot, url] = ["birth", "space", "host", "boot", "url"].map((key) =>
        key in stored ? textIn(stored, key) : undefined,
      );
      return { id: basename(file, ".json"), file, pid: numberIn(stored, "pid"), birth, space, host, boot, url };
    });
  } catch (error) {
    // A claim is written whole, so a damaged one does not belong to a running daemon. An unread one may.
    const isDamaged = error instanceof Fault && error.code === "storage_failed";
    if (!isDamaged || !(may(file, constants.R_OK) || hasLapsed(file))) throw error;
    discard(file);
    return undefined;
  }
}

/** What can be told of a claim's process without asking it. */
function fateOfHolder(claim: Claim): "alive" | "dead" | "unknown" {
  const { pid, birth, host, boot, file } = claim;
  if (host === undefined) {
    if (isOfOtherBoot(birth) && predatesBoot(file)) return "dead";
    return birth && processStartTime(pid) === birth ? "alive" : "unknown";
  }
  // Two kernels may have one host name, and this one may have booted between two renewals by the other.
  const wasRebooted = host === ownHost() && boot && bootId() && boot !== bootId() && predatesBoot(file);
  return wasRebooted && hasLapsed(file) ? "dead" : fateOf(claim);
}

function removeClaim(folder: string, { id, file }: Claim): void {
  if (!discard(file)) dead.add(join(folder, id));
  discardBeacon(claimsFolder(folder), id);
}

/** Returns the claims whose processes may still run. After `clearDeadClaims`, that is as exact as it can be. */
export function standingClaims(folder: string): Claim[] {
  return liveFiles(claimsFolder(folder)).flatMap((file) => {
    const claim = readClaim(file);
    if (!claim || dead.has(join(folder, claim.id))) return [];
    if (fateOfHolder(claim) !== "dead") return [claim];
    removeClaim(folder, claim);
    return [];
  });
}

/** Why a claim is kept. A `silent` holder cannot be reached. A `leased` one is known only by its recent renewal. */
type Standing = "alive" | "silent" | "leased";

export type JudgedClaim = Claim & { is: Standing };

async function ask(folder: string, claim: Claim): Promise<Standing | "dead"> {
  const { id, file, url, host, boot } = claim;
  // A process that lives on cannot take its claim out of a folder that has become read-only.
  if (fateOfHolder(claim) === "alive" && (host === undefined || may(dirname(file), constants.W_OK))) return "alive";
  if (host === undefined) {
    const answer = url ? await askHealth(url) : "other";
    return answer === "earlier" ? "alive" : answer === "silent" ? "silent" : "dead";
  }
  // Another kernel's socket refuses, although its process lives.
  const isOtherKernel = boot && bootId() ? boot !== bootId() : host !== ownHost();
  const answer = isOtherKernel ? "unknown" : await askBeacon(claimsFolder(folder), id);
  if (answer !== "unknown") return answer;
  return fateOfHolder(claim) === "alive" ? "alive" : hasLapsed(file) ? "dead" : "leased";
}

/** Probes the holders whose pids prove nothing, removes the claims of dead processes, and returns the others. */
export async function clearDeadClaims(folder: string): Promise<JudgedClaim[]> {
  const judged = standingClaims(folder).map(async (claim) => {
    const answer = await ask(folder, claim);
    if (answer === "dead") removeClaim(folder, claim);
    return answer === "dead" ? [] : [{ ...claim, is: answer }];
  });
  return (await Promise.all(judged)).flat();
}

/** Whether a claim's address leads to the folder's daemon. In another network namespace, a stranger may have that port. */
export async function ownsAddress(folder: string, claim: JudgedClaim, url: string): Promise<boolean> {
  const isAlive = claim.is === "alive";
  if (isAlive && (isInOwnSpace(claim) || fateOfHolder(claim) === "alive") && sharesNetwork(claim.pid)) return true;
  const answer = await askHealth(url, isAlive ? BUSY_MS : undefined);
  if (typeof answer === "string") return answer === "earlier" && claim.host === undefined;
  // A successor may have taken over the port meanwhile.
  return standingClaims(folder).some(({ id }) => id === answer.claim);
}
