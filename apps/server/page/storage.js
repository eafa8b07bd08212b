// What the page keeps in the browser. Each name ends with the version of its format, so no other version reads it.

function record(getStorage, name) {
  return {
    load() {
      try {
        return JSON.parse(getStorage().getItem(name)) ?? {};
      } catch {
        return {}; // storage is turned off, or the record is damaged
      }
    },

    // False if storage is turned off or full.
    save(value) {
      try {
        getStorage().setItem(name, JSON.stringify(value));
        return true;
      } catch {
        return false;
      }
    },
  };
}

// {FIELD: string}, by the names in the settings form.
export const storedSettings = record(() => localStorage, "quern.settings.v1");

// {draft: string, messages: [{role, content, reasoning, remark, figures}]}. Each tab has its own.
export const storedChat = record(() => sessionStorage, "quern.chat.v1");
