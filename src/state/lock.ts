import { existsSync, utimesSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { deferred } from "../util/async.js";
import { type Clock, every, systemClock } from "../util/clock.js";
import { Fault } from "../util/fault.js";
import { randomId } from "../util/hash.js";
import { isInOwnSpace } from "../util/os.js";
import { openBeacon } from "./beacon.js";
import {
  type Claim,
  claimsFolder,
  clearDeadClaims,
  type JudgedClaim,
  ownClaim,
  predatesBoot,
  RENEW_MS,
  renewedAt,
  standingClaims,
} from "./claims.js";
import { discard, writeLive } from "./live-files.js";
import { store } from "./store.js";

const ATTEMPTS = 20;

/** The daemon that serves a home, if one may. Its pid is that of its own pid namespace. */
export function findDaemon(state: string): { pid: number; url: string } | undefined {
  const [found] = standingClaims(state).flatMap(({ pid, url }) => (url ? [{ pid, url }] : []));
  return found;
}

const isOwn = (claim: Claim) => claim.pid === process.pid && claim.space === ownClaim().space;

/** Whether another process has a folder's lock, or is trying to take it. */
export const isHeldByOther = async (folder: string): Promise<boolean> =>
  (await clearDeadClaims(folder)).some((claim) => !isOwn(claim));

export interface Lock {
  /** The id of its claim. */
  readonly id: string;
  /** Lets the CLI find this daemon. */
  announce(url: string): void;
  release(): void;
  /** Resolves if the claim was removed and another daemon has taken the home. The lock is then released. */
  readonly lost: Promise<void>;
}

/** Runs `work` under a folder's lock. Returns `undefined` if another process keeps the lock for a second. */
export async function tryLock<T>(folder: string, work: () => T | Promise<T>): Promise<{ result: T } | undefined> {
  const lock = await lockHome(folder).catch((error: unknown) => {
    if (!(error instanceof Fault) || error.code !== "unavailable") throw error;
  });
  try {
    return lock ? { result: await work() } : undefined;
  } finally {
    lock?.release();
  }
}

/**
 * Takes a home. Each contender writes a claim and then looks for others, so two can never both win; when both lose they
 * try again after a random pause. A claim counts only while its process lives.
 */
export async function lockHome(state: string, clock = systemClock): Promise<Lock> {
  for (let attempt = 1; ; attempt++) {
    const id = randomId(8);
    const lock = await holdClaim(state, id, clock);
    const claims = await clearDeadClaims(state).catch((error: unknown) => {
      lock.release();
      throw error;
    });
    const rival = claims.find((other) => other.id !== id);
    if (!rival) return lock;
    lock.release();
    if (rival.is === "leased" && rival.url && (await lapses(state, rival))) continue;
    if (rival.url || attempt >= ATTEMPTS) {
      const where = rival.host === undefined || isInOwnSpace(rival) ? "" : " of another container, sandbox or machine";
      const holder = `the daemon with pid ${rival.pid}${where}${rival.url ? ` at ${rival.url}` : ""}`;
      throw new Fault("unavailable", `${state} is held by ${holder}; stop it, or choose another --home`);
    }
    await sleep(10 + Math.random() * 80);
  }
}

/** Waits until a claim is renewed or gone, and returns true if it is gone. */
async function lapses(state: string, { id, file }: Claim): Promise<boolean> {
  for (const seen = renewedAt(file); ; await sleep(100)) {
    if (!(await clearDeadClaims(state)).some((claim) => claim.id === id)) return true;
    if (renewedAt(file) !== seen) return false;
  }
}

/** Right after a reboot, only time tells the last boot's claim from that of another kernel. True if the claim went. */
export const lapsesAfterReboot = async (state: string, claim: JudgedClaim): Promise<boolean> =>
  claim.is === "leased" && predatesBoot(claim.file) && lapses(state, claim);

/** Writes a claim, and keeps it renewed until it is released. */
async function holdClaim(state: string, id: string, clock: Clock): Promise<Lock> {
  const folder = claimsFolder(state);
  const closeBeacon = await openBeacon(folder, id);
  let file: string | undefined;
  let announced: string | undefined;
  const write = (url = announced) => {
    const earlier = file;
    announced = url;
    file = writeLive(folder, `${id}.json`, (path) => store(path, { ...ownClaim(), url }, false));
    if (earlier && earlier !== file) discard(earlier);
  };
  const lost = deferred();
  /** A claim that was out of sight is in doubt until it is the only one. A rival without a URL may yet give up. */
  let isInDoubt = false;
  const renew = async () => {
    if (file && dirname(file) === folder && existsSync(file)) utimesSync(file, new Date(), new Date());
    else if (existsSync(state)) {
      // The claim returns from the spare folder, or after another process has removed it.
      write();
      isInDoubt = true;
    }
    if (!isInDoubt) return;
    const rivals = (await clearDeadClaims(state)).filter((other) => other.id !== id);
    isInDoubt = rivals.length > 0;
    if (!rivals.some(({ url }) => url)) return;
    release();
    lost.resolve();
  };
  // After a failure, the next renewal tries again.
  const stopRenewing = every(clock, RENEW_MS, () => void renew().catch(() => {}));
  const release = () => {
    stopRenewing();
    if (file) discard(file);
    closeBeacon?.();
  };
  try {
    write();
  } catch (error) {
    release();
    throw error;
  }
  return { id, announce: write, release, lost: lost.promise };
}
