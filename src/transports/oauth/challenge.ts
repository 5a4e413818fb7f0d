import type { RemoteLaunch } from "../../config/entry.js";
import { Fault, type Fix } from "../../util/fault.js";
import { headerOf, type Response } from "../network/response.js";

/** What a server says when it refuses a request for want of a token, or of scope. */
export interface Challenge {
  metadataUrl?: string;
  scope?: string;
  wantsScope?: boolean;
  /** The server has a public address. */
  exposed: boolean;
}

/** A failed OAuth operation. `refused` is the OAuth error if a retry would not help; `pause` is `Retry-After` in ms. */
export class IssuerFault extends Fault {
  constructor(
    reason: string,
    readonly answer: { refused?: string; pause?: number },
    fix?: Fix,
  ) {
    super("upstream_failed", reason, { fix });
  }
}

/** The SDK's reader is not used: it sees Bearer only as the first scheme, and a refusal alone should not load the SDK. */
export function readChallenge(response: Response, exposed: boolean): Challenge | undefined {
  const header = headerOf(response, "www-authenticate");
  if (header && !/(?:^|,)\s*bearer\b/i.test(header)) return undefined;
  const member = (name: string) => {
    const found = new RegExp(`[\\s,]${name}\\s*=\\s*(?:"([^"]*)"|([^\\s,]+))`, "i").exec(header);
    return found?.[1] || found?.[2];
  };
  const wantsScope = response.statusCode === 403 && member("error") === "insufficient_scope";
  if (response.statusCode !== 401 && !wantsScope) return undefined;
  return { metadataUrl: member("resource_metadata"), scope: member("scope"), wantsScope, exposed };
}

export const joinScopes = (...lists: (string | undefined)[]): string | undefined =>
  [...new Set(lists.join(" ").match(/\S+/g))].join(" ") || undefined;

export const usesClientCredentials = ({ oauth }: RemoteLaunch): boolean =>
  !!oauth && oauth.grantType === "client_credentials";
