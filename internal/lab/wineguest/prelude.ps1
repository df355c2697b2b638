# The prelude stands in for what Wine lacks or fakes; docs/real-guest.md has the list.
# It shadows commands with functions and methods with type data, so Muster's
# scripts run unchanged. A stand-in takes only the parameters that it models.

# State that outlives a process is kept in one small file for each value.
function Get-LabStatePath([string]$Name) {
    'C:\lab\state\' + [Convert]::ToHexString([Security.Cryptography.SHA1]::HashData([Text.Encoding]::UTF8.GetBytes($Name.ToLowerInvariant())))
}

function Get-LabState([string]$Name) {
    $path = Get-LabStatePath $Name
    if ([IO.File]::Exists($path)) { [IO.File]::ReadAllText($path) }
}

# A clone's files are links to its template's, so a file is replaced, never edited.
function Set-LabState([string]$Name, [string]$Value) {
    $path = Get-LabStatePath $Name
    [IO.File]::WriteAllText("$path.$PID", $Value)
    [IO.File]::Move("$path.$PID", $path, $true)
}

function Get-LabRegistry([string]$Key, [string]$Name) { [Microsoft.Win32.Registry]::GetValue("HKEY_LOCAL_MACHINE\$Key", $Name, $null) }

function Set-LabRegistry([string]$Key, [string]$Name, $Value) { [Microsoft.Win32.Registry]::SetValue("HKEY_LOCAL_MACHINE\$Key", $Name, $Value) }

# Stop-Lab is for what Windows would refuse or the lab does not model. A script
# might swallow the error, so it is a violation too.
function Stop-Lab([string]$Text) {
    $null = Invoke-Lab violation @{ text = $Text }
    throw $Text
}

function Assert-LabUnattended([hashtable]$Bound) {
    if ($Bound['Confirm'] -ne $false) { Stop-Lab 'a command that asks for confirmation was run without -Confirm:$false' }
}

# Set-LabMethod shadows a method. The real one is still there as $this.psbase.
function Set-LabMethod([string]$Type, [string]$Name, [scriptblock]$Body) {
    $data = [Management.Automation.Runspaces.TypeData]::new($Type)
    $data.Members.Add($Name, [Management.Automation.Runspaces.ScriptMethodData]::new($Name, $Body))
    Update-TypeData -TypeData $data
}
