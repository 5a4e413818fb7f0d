import { Command } from "commander";
import { lockHome } from "../../state/lock.js";
import { foldersOf } from "../../config/settings.js";
import { ensureTokens, findToken, type Tokens } from "../../state/tokens.js";
import type { Common } from "../daemon/client.js";
import { examples } from "../examples.js";
import { show } from "../output.js";

export const token = (): Command =>
  new Command("token")
    .description("print the token for /mcp")
    .option("--admin", "print the token that also opens the REST API")
    .option("--json", "print it as JSON")
    .addHelpText("after", examples("token", "token --admin"))
    .action(async (options: Common & { admin?: boolean }) => {
      const value = await tokenOf(options, options.admin ? "admin" : "agent");
      show(options.json, { token: value }, () => [value]);
    });

/** A token; before the daemon's first start, the tokens are made now. */
export async function tokenOf({ home }: Common, kind: keyof Tokens): Promise<string> {
  const { state } = foldersOf(home);
  const found = findToken(state, process.env, kind);
  if (found) return found;
  const lock = await lockHome(state).catch((error: unknown) => {
    throw new Error("the daemon has its tokens from PATCHBAY_TOKEN and PATCHBAY_ADMIN_TOKEN, and stores none", {
      cause: error,
    });
  });
  try {
    return ensureTokens(state, process.env)[kind];
  } finally {
    lock.release();
  }
}
