import { createHash } from "node:crypto";
import type { Runtime } from "../../config/runtime.js";
import { TokenFiles, type TokenRecord } from "../../state/token-files.js";
import { checkTokenName, MADE_TOKENS, RESTRICTED_PREFIX } from "../../state/tokens.js";
import type { CancelTimer } from "../../util/clock.js";
import { Fault } from "../../util/fault.js";
import { randomId } from "../../util/hash.js";
import { RestrictedToken } from "./token.js";

/** No timer counts the time that a machine sleeps, so expiry is looked for this often. */
const EXPIRY_CHECK_MS = 1000;

/** A token is random, so a fast hash is as good as a slow one. */
const hashOf = (secret: string) => createHash("sha256").update(secret).digest("hex");

/** What a new token is limited to. `workspace` is a real path, and `ttl` is in milliseconds. */
export type TokenLimits = Pick<TokenRecord, "workspace" | "tools" | "readonly"> & { ttl: number | undefined };

type EndListener = (token: RestrictedToken, reason: string) => void;

/** The restricted tokens: the store creates, finds and revokes them, and ends them when they expire. */
export class TokenStore {
  readonly #byHash = new Map<string, RestrictedToken>();
  readonly #listeners: EndListener[] = [];
  readonly #files: TokenFiles;
  #cancelTimer: CancelTimer | undefined;

  constructor(private readonly runtime: Runtime) {
    this.#files = new TokenFiles(runtime.settings.folders.state, runtime.log);
    this.#files.loadAll((record) => this.#byHash.set(record.hash, new RestrictedToken(record, runtime.clock)));
    this.#endReplaced();
  }

  /** Oldest first. */
  all(): RestrictedToken[] {
    this.#endExpired();
    return [...this.#byHash.values()].sort((a, b) => a.record.createdAt - b.record.createdAt);
  }

  get(name: string): RestrictedToken {
    const token = this.all().find((each) => each.name === name);
    if (token) return token;
    const reason = `there is no restricted token ${JSON.stringify(name.slice(0, 200))}`;
    throw new Fault("not_found", reason, { fix: { args: ["token", "list"] } });
  }

  /** The token that a client has sent, unless it is unknown or has ended. */
  find(secret: string): RestrictedToken | undefined {
    const token = this.#byHash.get(hashOf(secret));
    return token?.isLive ? token : undefined;
  }

  /** Whether a text holds one of these tokens. That of another gateway may be a remote server's credential. */
  appearIn(text: string): boolean {
    return this.#byHash.size > 0 && (text.match(MADE_TOKENS)?.some((each) => this.#byHash.has(hashOf(each))) ?? false);
  }

  /** Nothing keeps the `secret` that this returns. Throws, and changes nothing, if the token cannot be stored. */
  create(name: string, { ttl, ...limits }: TokenLimits): { token: RestrictedToken; secret: string } {
    checkTokenName(name);
    if (this.all().some((each) => each.name === name))
      throw new Fault("already_exists", `there is already a token "${name}"; choose another name, or revoke it first`);
    const secret = RESTRICTED_PREFIX + randomId();
    const createdAt = Date.now();
    const record = { name, hash: hashOf(secret), ...limits, createdAt, expiresAt: ttl && createdAt + ttl };
    const token = new RestrictedToken(record, this.runtime.clock);
    this.#files.write(record);
    this.#byHash.set(record.hash, token);
    this.#watchExpiry();
    return { token, secret };
  }

  /** Ends a token at once. If its file cannot be removed this throws, and the token stays listed for another attempt. */
  revoke(token: RestrictedToken): void {
    this.#end(token, "was revoked");
    this.#files.erase(token.record);
    this.#byHash.delete(token.record.hash);
  }

  onEnd(listener: EndListener): void {
    this.#listeners.push(listener);
  }

  close(): void {
    this.#cancelTimer?.();
  }

  #end(token: RestrictedToken, how: string): void {
    token.end();
    this.runtime.log.info({ name: token.name }, `a restricted token ${how}`);
    for (const listener of this.#listeners) listener(token, `the token ${token.name} ${how}`);
  }

  /** For a cause that the next start finds again, so that a file which cannot be removed does no harm. */
  #drop(token: RestrictedToken, how: string): void {
    this.#byHash.delete(token.record.hash);
    this.#end(token, how);
    try {
      this.#files.erase(token.record);
    } catch (error) {
      this.runtime.log.warn({ err: error }, "the file of a token that has ended was not removed");
    }
  }

  /**
   * A name can be taken anew while its token's file is unreadable or away. Sessions go by their token's name, so of two
   * namesakes only the newer may live.
   */
  #endReplaced(): void {
    const all = this.all();
    const newest = new Map(all.map((token) => [token.name, token]));
    for (const token of all) if (newest.get(token.name) !== token) this.#drop(token, "was replaced");
  }

  #endExpired(): void {
    for (const token of this.#byHash.values()) if (token.timeLeft <= 0) this.#drop(token, "has expired");
    this.#watchExpiry();
  }

  #watchExpiry(): void {
    const soonest = [...this.#byHash.values()].reduce((least, { timeLeft }) => Math.min(least, timeLeft), Infinity);
    this.#cancelTimer?.();
    if (soonest < Infinity)
      this.#cancelTimer = this.runtime.clock.after(Math.min(soonest, EXPIRY_CHECK_MS), () => this.#endExpired());
  }
}
