import type { LoggedOut } from "../../routes/login.js";
import { post } from "../daemon/client.js";
import { loginCommand } from "../daemon/login.js";
import { print } from "../output.js";

export default loginCommand("forget the login to a remote server", async (target) => {
  const done = await post<LoggedOut>("/api/logout", target);
  print(done, `Logged out of ${done.server}${done.revoked ? ", and its tokens are revoked" : ""}.`);
}).examples("logout linear");
