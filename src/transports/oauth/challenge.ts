import type { Remote as Launch } from "../../config/entry.js";

/** What a server says when it refuses a request for want of a token, or of scope. */
export interface Challenge {
  metadataUrl?: string;
  scope?: string;
  wantsScope?: boolean;
  /** It came from a public address. */
  exposed: boolean;
}

/** The SDK's reader is not used: it sees Bearer only as the first scheme, and a refusal alone should not load the SDK. */
export function readChallenge(status: number, header: string, exposed: boolean): Challenge | undefined {
  if (header && !/(?:^|,)\s*bearer\b/i.test(header)) return undefined;
  const member = (name: string) => {
    const found = new RegExp(`[\\s,]${name}\\s*=\\s*(?:"([^"]*)"|([^\\s,]+))`, "i").exec(header);
    return found?.[1] || found?.[2];
  };
  const wantsScope = status === 403 && member("error") === "insufficient_scope";
  if (status !== 401 && !wantsScope) return undefined;
  return { metadataUrl: member("resource_metadata"), scope: member("scope"), wantsScope, exposed };
}

export const joinScopes = (...lists: (string | undefined)[]): string | undefined =>
  [...new Set(lists.join(" ").match(/\S+/g))].join(" ") || undefined;

export const isMachine = ({ oauth }: Launch): boolean => !!oauth && oauth.grantType === "client_credentials";
