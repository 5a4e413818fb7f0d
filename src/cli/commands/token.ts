import { command } from "../command.js";
import { tokenOf } from "../daemon/token.js";
import { print } from "../output.js";

export default command("print the token for /mcp")
  .option("--admin", "print the token that also opens the REST API")
  .examples("token", "token --admin")
  .action(async (flags: { admin?: boolean }) => {
    const token = await tokenOf(flags.admin ? "admin" : "agent");
    print({ token }, token);
  });
