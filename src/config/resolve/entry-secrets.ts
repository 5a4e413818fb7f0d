import { withTimeout } from "../../util/async.js";
import { Fault, messageOf } from "../../util/fault.js";
import { showAmount } from "../../util/units.js";
import type { Command, EntrySecrets, RemoteLaunch } from "../entry.js";
import { type Secret, SecretFault } from "../secrets/secrets.js";
import { checkedHeaders, checkedUrl } from "./remote.js";

type Fill = (text: string) => string;

const mapValues = <T, U>(map: Record<string, T>, change: (value: T) => U) =>
  Object.fromEntries(Object.entries(map).map(([name, value]) => [name, change(value)]));

const filledCommand = (launch: Command, fill: Fill): Command => ({
  ...launch,
  args: launch.args.map(fill),
  env: mapValues(launch.env, (value) => value && fill(value)),
});

/** Throws if a value cannot stand in its place. */
function filledRemote(launch: RemoteLaunch, fill: Fill, isGateway: (url: URL) => boolean): RemoteLaunch {
  const { oauth } = launch;
  const credential = (text: string | undefined) => text && fill(text).trim();
  const url = fill(launch.url).trim();
  // A URL's parser drops these, and the server would get the notes below a password as part of it.
  if (/[\t\r\n]/.test(url)) throw new Error('"url" must not hold a line break or a tab');
  return {
    ...launch,
    url: checkedUrl(url, launch.network, isGateway),
    headers: checkedHeaders(mapValues(launch.headers, fill)),
    oauth: oauth && {
      ...oauth,
      clientId: credential(oauth.clientId),
      clientSecret: credential(oauth.clientSecret),
      privateKey: credential(oauth.privateKey),
    },
  };
}

/** Puts the values of `used` in the place of their placeholders, when an entry's server starts. */
export function entrySecrets(used: Secret[], isGateway: (url: URL) => boolean): EntrySecrets {
  const placeholders = new RegExp(used.map(({ placeholder }) => placeholder).join("|"), "g");
  return {
    used,
    async fill(entry, limit = Infinity, signal) {
      const values = new Map<string, string>();
      // One at a time, so that a locked vault prompts once.
      for (const secret of used) {
        signal?.throwIfAborted();
        const value = await withTimeout(secret.value(), limit);
        if (value === undefined)
          throw new SecretFault(
            secret.name,
            `it did not come within ${showAmount(limit, "duration")} (the entry's "startTimeout", or --start-timeout)`,
          );
        values.set(secret.placeholder, value);
      }
      const fill: Fill = (text) => text.replace(placeholders, (found) => values.get(found)!);
      const { launch } = entry;
      if (launch.transport === "stdio")
        return { ...entry, launch: { ...filledCommand(launch, fill), fetched: entry.mask.fetched } };
      try {
        return "url" in launch ? { ...entry, launch: filledRemote(launch, fill, isGateway) } : entry;
      } catch (error) {
        const names = used.map(({ name }) => name).join(", ");
        throw new Fault("upstream_failed", `with the value of the secret ${names}: ${messageOf(error)}`);
      }
    },
  };
}
